"""An event as a chat message or a mail.

No escaping holds for every service: each has its own markup, mentions and automatic links. So a
message has no text from a repository, and names keep only their letters, digits and hyphens.
"""

import re

from takosumi.integrations.notifications import Tone
from takosumi.schemas.notifications import Event, RunFacts

_NOUNS = {
    "plan": "plan",
    "apply": "apply",
    "destroy_plan": "destroy plan",
    "destroy_apply": "destroy",
    "drift_check": "drift check",
    "restore": "state edit",
    "source_sync": "sync",
}
TONES: dict[str, Tone] = {
    "run.failed": "failure",
    "drift.appeared": "warning",
    "capsule.waiting": "warning",
    "connection.expiring": "warning",
}


def _inert(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name).strip("-")[:128]


def title(event: Event) -> str:
    data = event.data
    subject = data.capsule or data.source
    if data.connection:
        return f"The Connection {_inert(data.connection.name)} expires soon"
    if data.waiting and subject:
        is_broken = data.waiting.reason.startswith("connection_")
        how = "needs a Connection" if is_broken else "is not up to date"
        return f"{_inert(subject.name)} in {_inert(data.waiting.environment)} {how}"
    if data.run is None or subject is None:
        return "This is a test from Takosumi"
    name = _inert(subject.name)
    name += f" in {_inert(data.run.environment)}" if data.run.environment else ""
    if event.type == "drift.appeared":
        return f"Drift has appeared in {name}"
    what = f"The {_NOUNS.get(data.run.type, 'Run')} of {name}"
    return f"{what} failed" if event.type == "run.failed" else f"{what} needs review"


def _facts(run: RunFacts) -> list[str]:
    lines = []
    if run.resolved_commit:
        lines.append(f"Commit: {_inert(run.resolved_commit[:10])}")
    if run.changes and run.changes.kinds:
        lines.append(f"Plan: {run.changes.in_words()}")
    if run.review and run.status == "waiting_approval":
        lines.append(f"Approvals needed: {run.review.required}")
    if run.error_code:
        lines.append(f"Cause: {_inert(run.error_code).replace('-', ' ')}")
    if run.needs_acknowledgement:
        lines.append("Someone must check its resources and acknowledge it")
    return lines


def body(event: Event) -> str:
    data = event.data
    lines = [f"Workspace: {_inert(data.workspace.name)}"]
    if data.changed_outside:
        lines.append(f"Resources changed outside OpenTofu: {data.changed_outside.count}")
    if data.waiting:
        lines += [f"Commit: {_inert(data.waiting.commit[:10])}"] if data.waiting.commit else []
        lines += [
            f"Cause: {_inert(data.waiting.reason).replace('-', ' ')}",
            *filter(None, [data.url]),
        ]
    if expiring := data.connection:
        lines += [
            f"Expires: {expiring.expires_at:%Y-%m-%d %H:%M} UTC",
            f"Users: {expiring.user_count}",
        ]
        lines += filter(None, [data.url])
    if data.run:
        lines += [*_facts(data.run), data.url or f"Run: {data.run.id}"]
    return "\n".join(lines)
