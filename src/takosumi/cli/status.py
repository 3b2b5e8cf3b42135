"""The commands that show one Capsule or Run: `status`, `logs` and `outputs`."""

import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from typing import Annotated

import typer

from takosumi.cli import review, terminal
from takosumi.cli.lists import list_capsules, revision, run_type
from takosumi.cli.session import CapsuleName, RunName, Session, command, complete_capsule
from takosumi.cli.terminal import Exit, Stop, ago, out, print_table, text
from takosumi.client import ApiError
from takosumi.schemas import codec
from takosumi.schemas.capsules import Capsule, InstallConfig
from takosumi.schemas.conditions import CapsuleCondition
from takosumi.schemas.runs import LogLine, Run
from takosumi.schemas.selection import full_name

app = typer.Typer()
_OPTIONS = {"provider": "--connection {}=CONNECTION", "variable": "--secret-var {}"}


@command(app, panel="Look")
def status(
    session: Session,
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="CAPSULE|RUN", help="A name or an id.", autocompletion=complete_capsule
        ),
    ] = None,
) -> None:
    """Show a Capsule, a Run with its plan, or with no argument every Capsule."""
    if name is None:
        list_capsules(session, False)
    elif name.startswith("run_"):
        _run_status(session, session.api.run(name))
    else:
        _capsule_status(session, session.capsule(name))


def _error_label(run: Run | None) -> str:
    return "Error" if run and run.status == "failed" else "Reason"


def _run_status(session: Session, run: Run) -> None:
    warnings = [it for it in session.api.logs(run.id).diagnostics if it.severity == "warning"]
    if session.as_json:
        plan = session.api.plan_diff(run.id) if run.has_diff else None
        return terminal.print_json({"run": run, "plan": plan, "warnings": warnings})
    providers = ", ".join(
        f"{k.partition('/')[2]} {v}" for k, v in (run.provider_versions or {}).items()
    )
    emails, took = session.emails(run.workspace_id), run.timings
    facts = {
        "Run": f"{run.id} ({run_type(run)})",
        "Status": terminal.status(run.status),
        "Started": f"{ago(run.created_at)}, by {emails.get(run.created_by, run.created_by)}",
        "Approved by": ", ".join(
            emails.get(a.account_id, a.account_id) + (" (lapsed)" if a.lapsed else "")
            for a in run.approvals or []
        ),
        "Applied by": run.applied_by and emails.get(run.applied_by, run.applied_by),
        "Commit": run.resolved_commit,
        "OpenTofu": run.opentofu_version,
        "Providers": providers,
        "State": run.state_version_id,
        "Refreshed": run.refresh_progress and str(run.refresh_progress),
        "Time": took and ", ".join(f"{name} {it:.1f} s" for name, it in took.steps.items()),
        "Slowest": took
        and "\n".join(f"{it.seconds:.1f} s {it.address}" for it in took.slowest or []),
        _error_label(run): run.error,
    }
    print_table([], ((text(label, "dim"), value) for label, value in facts.items() if value))
    for item in warnings:
        out.print(text(f"Warning: {item}", "yellow"))
    review.print_unsettled(run)
    if run.diff_removed:
        terminal.say("Its changes are no longer kept: the plan is old, and was never applied.")
    return (review.show_plan if run.has_diff else review.show_preview)(session, run)


def _capsule_status(session: Session, capsule: Capsule) -> None:
    run = session.latest_run(capsule, lambda run: run.type != "restore")
    if session.as_json:
        return terminal.print_json({"capsule": capsule, "run": run})
    source, config, name = (
        None,
        session.api.install_config(capsule.install_config_id),
        session.name_of(capsule),
    )
    with (
        suppress(ApiError) if capsule.status == "destroyed" else nullcontext()
    ):  # it may be removed
        source = session.api.source(capsule.source_id)
    condition = capsule.condition
    variables = (
        f"{name} = {codec.dumps(v).decode()}" for name, v in config.variable_mapping.items()
    )
    facts = {
        "Capsule": f"{full_name(capsule)}, {capsule.id}",
        "Status": terminal.status(capsule.status),
        "Freeze": capsule.freeze and str(capsule.freeze),
        "Source": source and source.url,
        "Connections": "\n".join(_connections(session, capsule, config)),
        "Module": config.module_path != "." and config.module_path,
        "OpenTofu": config.opentofu_version,
        "Parallelism": config.parallelism and str(config.parallelism),
        "CLI workspace": config.tofu_workspace,
        "Former state": config.former_state,
        "Deployed": revision(capsule) or "nothing yet",
        "Newer": condition and condition.commit and condition.commit[:10],
        "Auto-update": terminal.advice(_auto_update(capsule, name) or ""),
        "State": f"generation {capsule.current_state_generation}",
        "Configuration": terminal.advice(_unapplied(capsule, name) or ""),
        "Variables": "\n".join(variables),
        "Last Run": run and text(f"{run.id}, {run.type}, ") + terminal.status(run.status),
        _error_label(run): run and run.error,
        "Calls": ", ".join(
            f"{use.key} = {use.chosen.label if use.chosen else 'nothing'}"
            for use in session.api.consumed_interfaces(capsule.id)
        ),
        "Now": condition and condition.message,
        "Next": terminal.advice(_next_step(session, capsule, name, run) or ""),
    }
    print_table([], ((text(label, "dim"), value) for label, value in facts.items() if value))
    return review.print_unsettled(run) if run and run.needs_acknowledgement else None


def _connections(session: Session, capsule: Capsule, config: InstallConfig) -> Iterator[str]:
    used = config.connection_fields
    known = {it.id: it for it in session.api.connections(capsule.workspace_id)} if used else {}
    for id, fields in used.items():
        found, where = known.get(id), " and ".join(map(str, fields))
        soon = f", expires {found.expires_at:%Y-%m-%d}" if found and found.expires_soon else ""
        yield f"{found.name if found else 'one that was revoked'}, for {where}{soon}"


def _mend_connection(
    session: Session, capsule: Capsule, condition: CapsuleCondition, name: str
) -> str:
    """A configuration is taken only if it names no revoked Connection, so all go in one command."""
    if condition.reason != "connection_revoked":
        return (
            f"takosumi connection rotate {shlex.quote(condition.connection_name or '')} --env NAME"
        )
    if any(field.kind == "git" for field in condition.fields or []):
        source = shlex.quote(session.api.source(capsule.source_id).name)
        return f"takosumi source update {source} --git-connection CONNECTION"
    known = {it.id: it.name for it in session.api.connections(capsule.workspace_id)}
    config = session.api.install_config(capsule.install_config_id)
    options = [
        _OPTIONS[field.kind].format(field.name)
        for id, fields in config.connection_fields.items()
        for field in fields
        if id not in known and field.kind in _OPTIONS
    ]
    if not known.keys() >= set(ids := config.environment_connections or []):
        # The option replaces the whole list.
        options += [f"--env-connection {shlex.quote(known.get(id, 'CONNECTION'))}" for id in ids]
    return " ".join(["takosumi configure", name, *options])


def _auto_update(capsule: Capsule, name: str) -> str | None:
    if capsule.auto_update_paused:
        return f"paused by a rollback, a move or a release. To resume: takosumi auto-update {name}"
    return "on" if capsule.auto_update else None


def _unapplied(capsule: Capsule, name: str) -> str | None:
    if capsule.condition and capsule.condition.new_secret:
        return (
            "a replaced secret is in force, but not applied. To go back, give the old value again"
        )
    if capsule.condition and "configuration" in capsule.condition.differs:
        return f"in force, but not applied. To go back: takosumi configure {name} --discard"
    return None


def _next_step(session: Session, capsule: Capsule, name: str, run: Run | None) -> str | None:
    """What the reconciler asks for, or else what a Run that it does not care about needs."""
    if capsule.status == "disabled":
        return f"takosumi enable {name}"
    if condition := capsule.condition:
        if condition.connection_id:
            return _mend_connection(session, capsule, condition, name)
        if alias := condition.interface_alias:
            return f"takosumi configure {name} --interface {shlex.quote(alias)}=CAPSULE"
        producer = condition.producer_capsule_id
        about = condition.run_id or (producer and session.name_of(session.api.capsule(producer)))
        first = "Mend what the error names, then: " if condition.reason == "plan_failed" else ""
        return {
            "wait": f"takosumi logs --follow {about}" if condition.run_id else None,
            "review": f"takosumi apply {about}",
            "acknowledge": f"takosumi acknowledge {about}",
            "plan": f"{first}takosumi plan {name}",
            "unfreeze": f"takosumi unfreeze {name}",
            "resume": f"takosumi auto-update {name}",
        }.get(condition.next_step, about and f"takosumi status {about}")
    if run and run.in_progress:
        return f"takosumi logs --follow {run.id}"
    return f"takosumi apply {run.id}" if run and review.is_open(run) and run.has_changes else None


def _stored_lines(session: Session, run_id: str) -> Iterator[LogLine]:
    page = session.api.logs(run_id)
    yield from page.lines
    while page.lines and page.next_cursor:
        page = session.api.logs(run_id, cursor=page.next_cursor)
        yield from page.lines


@command(app, panel="Look")
def logs(
    session: Session,
    run: RunName,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Until the phase ends.")] = False,
) -> None:
    """Print a Run's log. With --json, one object to a line."""
    run_id = session.run(run, (lambda run: run.in_progress) if follow else None).id
    lines: Iterable[LogLine] = _stored_lines(session, run_id)
    if follow:
        lines = (line for event in session.api.stream(run_id) for line in event.lines or [])
    for line in lines:
        if session.as_json:
            sys.stdout.write(codec.dumps(line).decode() + "\n")
            sys.stdout.flush()
        else:
            prefix = text(f"{line.at.astimezone():%H:%M:%S} {line.phase:5} ", "dim")
            style = review.LEVEL_STYLES.get(line.level, "")
            out.print(text("") + prefix + text(line.message, style))
    if follow and (ended := session.api.run(run_id)).status in ("failed", "cancelled"):
        raise Stop(f"Run {run_id} ended as {ended.status}.", reported=True)


@command(app, panel="Look")
def outputs(
    session: Session,
    capsule: CapsuleName,
    name: Annotated[str | None, typer.Argument(help="Print just this one, bare.")] = None,
    reveal: Annotated[
        bool, typer.Option("--reveal", help="Even if it is sensitive. For owners, and audited.")
    ] = False,
) -> None:
    """Print the Outputs of the last successful apply."""
    if reveal and name is None:
        raise Stop("--reveal takes the name of one Output.", Exit.USAGE)
    output = session.api.outputs((chosen := session.capsule(capsule)).id)
    if output is None:
        raise Stop(
            f'"{capsule}" has not been applied yet: `takosumi apply {session.name_of(chosen)}`.'
        )
    found = output.workspace_outputs
    if name is None:
        return terminal.print_json(found) if session.as_json else review.print_outputs(output)
    if reveal:
        found = {name: session.api.reveal_output(chosen.id, name)}
    elif name in output.withheld:
        why, how = (
            output.withheld_reasons[name].message,
            f"{session.name_of(chosen)} {name} --reveal",
        )
        raise Stop(f'"{name}" {why}. An owner can read it: takosumi outputs {how}')
    if name not in found:
        raise Stop(f'There is no Output "{name}". There are: {", ".join(found) or "none"}.')
    if session.as_json or not isinstance(found[name], str):
        return terminal.print_json(found[name])
    sys.stdout.write(f"{text(found[name]).plain if out.is_terminal else found[name]}\n")
    return None
