"""Changing many Capsules from a page. Each change is the same as that of one."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Failure, Invalid, Refusal
from takosumi.base.ids import new_id
from takosumi.ledger import access, capsules
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import configs, selecting
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.schemas.capsules import CapsulePatch
from takosumi.schemas.changes import ConfigurationRequest, Expected, VariablePatch
from takosumi.schemas.groups import GroupRequest
from takosumi.schemas.selection import Selection, full_name
from takosumi.schemas.variable_text import read_typed
from takosumi.workflows.capsules import configure, update
from takosumi.workflows.run_requests import groups, plan
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import read_module


def _enabled(
    db: Session, caller: Caller, workspace_id: str, selection: Selection
) -> list[CapsuleRow]:
    access.require(db, caller, Action.WRITE, workspace_id)
    return [row for row in selecting.find(db, workspace_id, selection) if row.status != "disabled"]


def set_auto_update(
    db: Session, caller: Caller, s: Services, workspace_id: str, selection: Selection, on: bool
) -> None:
    found = [
        capsules.lock(db, caller, row.id) for row in _enabled(db, caller, workspace_id, selection)
    ]
    for capsule in found:
        update.patch(db, caller, s, capsule.id, CapsulePatch(auto_update=on))


def _request(s: Services, capsule: CapsuleRow, name: str, text: str) -> ConfigurationRequest:
    with s.database.read() as db:
        snapshot, settings = plan.deployed_snapshot(db, capsule), configs.settings_of(db, capsule)
    declared = read_module(s, snapshot, settings.module_path).root.variables
    if (variable := next((it for it in declared if it.name == name), None)) is None:
        raise Invalid(f'"{full_name(capsule)}" has no variable "{name}". Nothing was changed.')
    if variable.is_marked or name in settings.secret_names:
        raise Invalid(f'"{name}" is secret in "{full_name(capsule)}". Rotate its Connection.')
    try:
        value = read_typed(text, variable, s.evaluate)
    except ValueError:
        raise Invalid(f'The variable "{name}" must be a value in JSON or HCL.') from None
    return ConfigurationRequest(
        variable_patch=VariablePatch(set={name: value}),
        expected=Expected(authority_guard=capsules.authority_guard(capsule)),
    )


def set_variable(
    s: Services, caller: Caller, workspace_id: str, selection: Selection, name: str, text: str
) -> tuple[str, list[str]]:
    """The RunGroup's id, and why some Capsules were not changed."""
    with s.database.read() as db:
        found = _enabled(db, caller, workspace_id, selection)
    requests = [(capsule, _request(s, capsule, name, text)) for capsule in found]
    run_ids, problems = [], []
    for capsule, request in requests:
        try:
            run_ids.append(
                configure.create(s, caller, capsule.id, new_id("try"), request).plan_run_id
            )
        except (Refusal, Failure) as error:
            problems.append(f"{full_name(capsule)}: {error}")
    if not run_ids:
        raise Conflict(problems[0] if problems else "None of these Capsules can be planned.")
    with s.database.write() as db:
        made = groups.gather(db, caller, workspace_id, GroupRequest(run_ids=run_ids))
    return made.run_group.id, problems
