"""The tokens with which a Run proves to another service whose Run it is, and in which phase."""

import mmap
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from joserfc import jwt

from takosumi.base.database import Session
from takosumi.base.errors import Failure
from takosumi.base.ids import new_id, now
from takosumi.base.settings import RunnerProfile
from takosumi.ledger import access, connections, runs
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import configs
from takosumi.ledger.connections.pre_run import PreRun
from takosumi.ledger.oidc import keys
from takosumi.ledger.runs import kinds
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.connections import ConnectionRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.workspaces import ProjectRow
from takosumi.runner.supervisor.tokens import TokenFolder
from takosumi.schemas.capsules import CapsuleSettings
from takosumi.schemas.connections import WorkloadIdentity
from takosumi.schemas.runs import Phase
from takosumi.workflows.services import Services

_LONGEST_SUBJECT = 255  # OpenID Connect's limit
_MOST_TOKENS = 100
_CLOCK_SKEW = 30


@dataclass(frozen=True)
class Grant:
    """What a pre-run action is told of its Run. The default serves to check a configuration."""

    phase: Phase = "plan"
    run_id: str = ""
    folder: Path = Path()  # as the Run sees it


def _names(db: Session, capsule: CapsuleRow, phase: Phase) -> dict[str, str]:
    """Names, so that trust can be set up before the install. But a Workspace's id is for ever."""
    return {
        "workspace": capsule.workspace_id,
        "project": db.get(ProjectRow, capsule.project_id).slug,
        "capsule": capsule.name,
        "environment": capsule.environment,
        "phase": phase,
    }


def _subject(names: dict[str, str]) -> str:
    """Encoded, so that no name can hold a separator or a wildcard."""
    return ":".join(f"{label}:{quote(name, safe='')}" for label, name in names.items())


def describe(db: Session, caller: Caller, s: Services, capsule_id: str) -> WorkloadIdentity:
    capsule = access.load(db, caller, Action.READ, CapsuleRow, capsule_id)
    settings = configs.settings_of(db, capsule)
    bound = (db.find(ConnectionRow, item.connection_id) for item in settings.provider_bindings)
    actions = (connections.pre_run_of(s.recipes, row) for row in bound if row)
    return WorkloadIdentity(
        issuer=s.public_url,
        plan_subject=_subject(_names(db, capsule, "plan")),
        apply_subject=_subject(_names(db, capsule, "apply")),
        audiences=sorted({action.audience for action in actions if action}),
    )


def longest_run(profile: RunnerProfile, settings: CapsuleSettings, phase: Phase) -> int:
    """In seconds, with what runs before and after OpenTofu."""
    if phase == "plan":
        return profile.time_limit_seconds * (2 if settings.source_build else 1)
    actions = sum(action.time_limit for action in settings.lifecycle_actions or [])
    return profile.time_limit_seconds + profile.stop_grace_seconds + actions


def _periods(action: PreRun, start: int, seconds: int) -> list[tuple[int, int]]:
    """Each token's start and end. One is replaced when half of its life is over."""
    if action.read_once:
        return [(start, start + seconds + action.lifetime_seconds)]
    step = max(action.lifetime_seconds // 2, seconds // _MOST_TOKENS, 1)
    return [(due, due + 2 * step) for due in range(start, start + seconds + 1, step)]


def issue(
    s: Services,
    run: RunRow,
    phase: Phase,
    wanted: dict[str, PreRun],
    seconds: int,
    into: TokenFolder,
) -> list[str]:
    """`wanted` is by file name. Returns every token, to be masked."""
    if not s.public_url:
        message = "This worker cannot sign a Run's token: it does not know the issuer's address."
        raise Failure.of("runner_capability_missing", message, "Set TAKOSUMI_PUBLIC_URL for it.")
    start = int(now().timestamp())
    periods = [(n, *period) for n, a in wanted.items() for period in _periods(a, start, seconds)]
    last = datetime.fromtimestamp(max(end for *_, end in periods), UTC)
    with s.database.write() as db:
        names = _names(db, db.get(CapsuleRow, run.capsule_id), phase)
        if len(_subject(names | {"phase": "apply"})) > _LONGEST_SUBJECT:
            raise Failure.of(
                "workload_subject_too_long",
                f"The token's subject would be longer than {_LONGEST_SUBJECT} characters.",
                "Install the Capsule with a shorter name, Project or environment.",
            )
        key = keys.run_signing_key(db, s.vault, last)
    header = {"alg": keys.RUN_ALGORITHM, "kid": key.kid}
    claims = {
        "iss": s.public_url,
        "sub": _subject(names),
        "workspace_id": run.workspace_id,
        "project": names["project"],
        "capsule_id": run.capsule_id,
        "capsule": names["capsule"],
        "environment": names["environment"],
        "phase": phase,
        "run_id": run.id,
        # A trial runs code that nobody has merged, so a trust policy must be able to tell it apart.
        "run_type": run.kind if kinds.of(run).is_trial else runs.type_of(run),
    }
    tokens = []
    for name, due, end in periods:
        own = {"aud": wanted[name].audience, "jti": new_id("jti"), "exp": end}
        own |= dict.fromkeys(("iat", "nbf"), due - _CLOCK_SKEW)
        tokens.append(jwt.encode(header, claims | own, key, [keys.RUN_ALGORITHM]))
        into.add(name, due, tokens[-1])
    return tokens


def require_absent(tokens: list[str], kept: Path) -> None:
    """A plan's token must not be saved with the plan, from where it would reach the apply."""
    if tokens:
        with kept.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
            if any(content.find(token.rpartition(".")[2].encode()) >= 0 for token in tokens):
                raise Failure.of(
                    "workload_token_in_plan",
                    "The module has put this Run's token into the plan, or into a file beside it.",
                    "Give the provider the token file's path, and do not read it in the module.",
                )
