"""`takosumi policy`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from takosumi.cli import clones, review, sources, terminal, trial
from takosumi.cli.configuration import read_document
from takosumi.cli.session import RunName, Session, Yes, command, pick
from takosumi.cli.terminal import Exit, Stop
from takosumi.schemas.drift import DriftRule, ScheduledCheck
from takosumi.schemas.installs import InstallSource
from takosumi.schemas.policy import Policy
from takosumi.schemas.rules import ApprovalRule, Check, CheckRules, Effect, PolicyRule
from takosumi.schemas.workspaces import WorkspacePatch

app = typer.Typer(help="Limit what a Workspace may deploy, and who decides.", no_args_is_help=True)
Environments = Annotated[
    list[str] | None,
    typer.Option("--environment", "-e", help="A name, or a pattern with *. Default: all."),
]


def _current(session: Session) -> Policy:
    return session.workspace.policy or Policy()


def _save(session: Session, policy: Policy, message: str) -> None:
    workspace = session.api.update_workspace(session.workspace.id, WorkspacePatch(policy=policy))
    session.show(workspace.policy, message)


def _stock(session: Session, name: str) -> PolicyRule:
    found = [rule for rule in session.api.stock_rules() if rule.name == name]
    return pick("stock rule", name, found, str, "`takosumi policy stock` lists them.")


@command(app)
def show(session: Session) -> None:
    """Print the policy, as JSON that `policy set` takes."""
    from takosumi.runner.rules import fields

    policy = _current(session)
    terminal.print_json(policy)
    for rule in policy.rules or []:
        if why := fields.fault(rule):
            terminal.say(f'Warning: the rule "{rule.name}" is faulty: {why}.', "yellow")


def _parts(policy: Policy) -> list[str]:
    keys = [
        field.alias or name for name, field in Policy.model_fields.items() if getattr(policy, name)
    ]
    return [key for key in keys if key not in ("rules", "checks")] + [
        *(f"the rule {r.name}" for r in policy.rules or []),
        *(f"the check {c.name}" for c in policy.checks or []),
    ]


@command(app, "set")
def set_policy(
    session: Session,
    file: Annotated[Path, typer.Argument(help="As `policy show` prints it.")],
    yes: Yes = False,
) -> None:
    """Replace the whole policy with a JSON file. It holds for open plans too."""
    policy = read_document(file, Policy)
    kept = _parts(policy)
    if lost := [part for part in _parts(_current(session)) if part not in kept]:
        terminal.say(f"Warning: this removes what {file} lacks: {', '.join(lost)}.", "yellow")
        terminal.confirm_or_stop("Replace the policy?", yes)
    _save(session, policy, f"The policy of {session.workspace.handle} is replaced.")


@command(app)
def approvals(
    session: Session,
    environment: Environments = None,
    always: Annotated[
        bool, typer.Option("--always", help="Also for plans that destroy nothing.")
    ] = False,
    count: Annotated[int, typer.Option(help="How many people must approve.")] = 1,
    not_by_requester: Annotated[
        bool, typer.Option("--not-by-requester", help="Whoever asked for the plan does not count.")
    ] = False,
    members_may_plan: Annotated[
        bool | None,
        typer.Option(
            "--members-may-plan/--members-may-not-plan", help="Owners and admins always may."
        ),
    ] = None,
) -> None:
    """Set the approval rule of these environments. With no other option, remove it."""
    policy = _current(session)
    rule = ApprovalRule(
        environments=sorted(environment) if environment else None,
        always_require=always,
        approvals=count,
        not_by_requester=not_by_requester,
        members_may_plan=members_may_plan,
    )
    names = sorted(environment or [])
    kept = [r for r in policy.approval_rules or [] if sorted(r.environments or []) != names]
    is_default = rule == ApprovalRule(environments=rule.environments)
    policy.approval_rules = kept if is_default else [*kept, rule]
    where = ", ".join(names) or "all environments"
    _save(session, policy, f"The approval rule of {where} is {'removed' if is_default else 'set'}.")
    if not always and (not_by_requester or count > 1):
        advice = "A plan that destroys nothing still needs no approval. For that, add --always."
        terminal.say(advice, "yellow")


@command(app)
def drift(
    session: Session,
    environment: Environments = None,
    every: Annotated[
        int | None, typer.Option(metavar="HOURS", min=1, max=720, help="Check this often.")
    ] = None,
    off: Annotated[bool, typer.Option("--off", help="Remove these environments' rule.")] = False,
) -> None:
    """Schedule drift checks of these environments. With no option, list the next checks."""
    if not (every or off or environment):
        columns: dict[str, Callable[[ScheduledCheck], object]] = {
            "CAPSULE": lambda check: f"{check.capsule_name}@{check.environment}",
            "EVERY": lambda check: f"{check.every_hours} h",
            "NEXT": lambda check: f"{check.due_at:%Y-%m-%d %H:%M} UTC",
        }
        advice = "No check is scheduled. For a daily one: takosumi policy drift --every 24"
        if session.workspace.archived_at:
            advice = "The Workspace is archived, so nothing is checked."
        return session.table(session.api.drift_schedule(session.workspace.id), columns, advice)
    if bool(every) == off:
        raise Stop("Give either --every HOURS or --off.", Exit.USAGE)
    policy, names = _current(session), sorted(environment or [])
    held, where = policy.drift_checks or [], ", ".join(names) or "all environments"
    kept = [rule for rule in held if sorted(rule.environments or []) != names]
    if off and kept == held:
        raise Stop(f"There is no drift rule for {where}. `takosumi policy show` lists them.")
    new = [DriftRule(environments=names or None, every_hours=every)] if every else []
    policy.drift_checks = [*kept, *new] or None
    return _save(session, policy, f"The drift rule of {where} is {'removed' if off else 'set'}.")


@command(app)
def stock(session: Session) -> None:
    """List the rules that come with Takosumi."""
    session.table(
        session.api.stock_rules(),
        {"NAME": lambda r: r.name, "EFFECT": lambda r: r.effect, "MESSAGE": lambda r: r.message},
        "There are no stock rules.",
    )


@command(app)
def add(
    session: Session,
    name: Annotated[str, typer.Argument(help="From `policy stock`.")],
    effect: Annotated[Effect | None, typer.Option(help="Default: the stock rule's.")] = None,
    environment: Environments = None,
) -> None:
    """Copy a stock rule into the policy. `policy show` and `policy set` let you edit it."""
    policy, rule = _current(session), _stock(session, name)
    rule = rule.model_copy(update={"effect": effect or rule.effect, "environments": environment})
    policy.rules = [*(other for other in policy.rules or [] if other.name != name), rule]
    _save(session, policy, f"The rule {name} now holds, with the effect {rule.effect}.")


def _fetch_rules(session: Session, given: str, ref: str | None, connection: str | None) -> str:
    """The id of their snapshot."""
    if ":" not in given and not given.startswith(("/", ".", "~")):
        if connection:
            raise Stop("--git-connection goes with a URL. A Source has its own.", Exit.USAGE)
        return trial.fetch(session, session.source(given).id, ref)
    url, workspace_id = clones.source_url(given), session.workspace.id
    wanted = InstallSource(
        name=sources.slug_of(url) or "rules",
        url=url,
        ref=ref or "HEAD",
        auth_connection_id=session.connection(connection, workspace_id).id if connection else None,
    )
    return trial.fetch(session, sources.find_or_add(session, workspace_id, wanted), wanted.ref)


@command(app)
def check(
    session: Session,
    name: Annotated[str, typer.Argument(help="conftest, tflint, or a name for your command.")],
    argv: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND...]", help="It may hold {plan} and {rules}."),
    ] = None,
    program: Annotated[str | None, typer.Option(help="conftest or tflint. Default: NAME.")] = None,
    effect: Annotated[Effect, typer.Option(help="If it objects.")] = "deny",
    environment: Environments = None,
    rules: Annotated[
        str | None, typer.Option(metavar="URL|SOURCE", help="The repository of its rules.")
    ] = None,
    rules_ref: Annotated[str | None, typer.Option(help="Default: that Source's ref.")] = None,
    rules_path: Annotated[str, typer.Option(help="Their folder in that Source.")] = ".",
    git_connection: Annotated[str | None, typer.Option(help="For a private URL.")] = None,
) -> None:
    """Have a program judge every plan. Its rules are taken as they are now: repeat it to update."""
    if not rules and (rules_ref or git_connection or rules_path != "."):
        raise Stop("--rules-ref, --rules-path and --git-connection go with --rules.", Exit.USAGE)
    new = Check(
        name=name,
        effect=effect,
        environments=environment,
        program=program or (None if argv else name),
        command=argv,
    )
    if rules:
        snapshot_id = _fetch_rules(session, rules, rules_ref, git_connection)
        new.rules = CheckRules(source_snapshot_id=snapshot_id, path=rules_path)
    policy = _current(session)
    policy.checks = [*(other for other in policy.checks or [] if other.name != name), new]
    _save(session, policy, f"The check {name} now holds, with the effect {effect}.")


@command(app)
def remove(
    session: Session, name: Annotated[str, typer.Argument(help="From `policy show`.")]
) -> None:
    """Take a rule or a check out of the policy."""
    policy = _current(session)
    if len(kept := [it for it in policy.checks or [] if it.name != name]) < len(
        policy.checks or []
    ):
        policy.checks = kept or None
        return _save(session, policy, f"The check {name} is removed.")
    found = [rule for rule in policy.rules or [] if rule.name == name]
    rule = pick("rule", name, found, str, "`takosumi policy show` lists them.")
    policy.rules = [other for other in policy.rules or [] if other != rule]
    return _save(session, policy, f"The rule {name} is removed.")


@command(app)
def test(
    session: Session,
    run: RunName,
    file: Annotated[
        Path | None, typer.Argument(help="A policy to try. Default: the Workspace's.")
    ] = None,
    stock: Annotated[list[str] | None, typer.Option(help="A stock rule to try.")] = None,
) -> None:
    """Try rules on a past Run's plan. It changes nothing, and exits with 1 if they deny it."""
    tried = read_document(file, Policy) if file else Policy()
    rules = [*(tried.rules or [])]
    rules += [_stock(session, name) for name in stock or []]
    found = session.run(run, lambda run: run.summary is not None)
    result = session.api.test_policy(found.id, rules if file or stock else None)
    if not session.as_json:
        review.print_findings(result.findings)
    passed = len(result.evaluated) - len(result.findings)
    tally = f"{passed} of {len(result.evaluated)} rule(s) have no objection to Run {found.id}."
    session.show(result, tally if result.evaluated else "No rule covers this Run's environment.")
    checks = (tried if file or stock else _current(session)).checks or []
    if names := ", ".join(it.name for it in checks if it.covers(found.environment or "")):
        advice = "To try them, plan again or make a trial: takosumi plan CAPSULE --trial"
        terminal.say(f"This command does not run checks ({names}). {advice}", "yellow")
    if result.status == "deny":
        raise Stop("The plan would be denied.", reported=True)
