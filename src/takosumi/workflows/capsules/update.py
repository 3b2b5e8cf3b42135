"""Changing a Capsule's own fields. `configure` changes what it is planned with."""

import re

from takosumi.base.database import Session
from takosumi.base.errors import Forbidden
from takosumi.ledger import access, activity, capsules, dependencies, runs, sources
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import freezes, status
from takosumi.ledger.runs import kinds
from takosumi.ledger.runs.stages import REVIEWABLE, WORKING
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.schemas.activity import Changed
from takosumi.schemas.capsules import Capsule, CapsulePatch
from takosumi.workflows import reconciler
from takosumi.workflows.interfaces import resolve
from takosumi.workflows.run_requests import configurations
from takosumi.workflows.services import Services


def turn_on_auto_update(db: Session, capsule: CapsuleRow, account_id: str) -> CapsuleRow:
    """With the Source's schedule, without which no commit would be noticed."""
    sources.turn_on_auto_sync(db, account_id, capsule.source_id)
    return capsules.set_auto_update(db, capsule, account_id)


def _rename(db: Session, caller: Caller, capsule: CapsuleRow, name: str) -> None:
    """Rules and workload identities go by the name, so open plans do not outlast it."""
    configurations.require_no_apply(db, capsule)
    freezes.require_none(capsule)
    rules = access.policy_of(db, capsule.workspace_id).rules_for(capsule.environment)
    if any(re.search(r"\bcapsule\b", rule.when) for rule in rules):
        if access.role_of(db, caller.account_id, capsule.workspace_id) not in Action.OWN.roles:
            raise Forbidden(
                "A policy rule may go by this Capsule's name, so only an owner renames it."
            )
        access.refuse_apps(caller)
    for run in runs.of_capsule(db, capsule.id, WORKING | REVIEWABLE):
        if kinds.of(run).can_be_applied:
            runs.supersede(db, run, "The Capsule was renamed.")
    dependencies.keep_state_variables(db, capsule)
    renamed = capsules.rename(db, capsule, name)
    changed = [Changed(field="name", before=capsule.name, after=name)]
    activity.record(db, caller.account_id, "capsule.renamed", renamed, changed=changed)


def _disable(db: Session, caller: Caller, capsule: CapsuleRow) -> None:
    configurations.require_no_apply(db, capsule)
    for run in runs.of_capsule(db, capsule.id, WORKING | REVIEWABLE, trials=True):
        runs.stop(db, run, caller.account_id)
    activity.record(db, caller.account_id, "capsule.disabled", status.disable(db, capsule))


def patch(
    db: Session, caller: Caller, s: Services, capsule_id: str, changes: CapsulePatch
) -> Capsule:
    capsule, wanted = capsules.lock(db, caller, capsule_id), changes.status
    if capsule.status == "disabled" and wanted:
        if wanted == "disabled" and changes == CapsulePatch(status=wanted):
            return capsules.view(capsule)
        if wanted == "active":
            capsule, wanted = status.enable(db, capsule), None
            activity.record(db, caller.account_id, "capsule.enabled", capsule)
    capsules.require_live(capsule)
    if changes.name and changes.name != capsule.name:
        _rename(db, caller, capsule, changes.name)
    if wanted not in (None, "disabled") or changes.auto_update is not None:
        was = capsules.view(capsule)
        named = changes.model_dump(exclude_none=True, exclude={"name"})
        changed = activity.changed(was, changes, *named)
        activity.record(
            db, caller.account_id, "capsule.updated", capsule, changes=changes, changed=changed
        )
    if changes.auto_update:
        turn_on_auto_update(db, capsule, caller.account_id)
    elif changes.auto_update is not None:
        capsules.set_auto_update(db, capsule, None)
    if wanted == "disabled":
        _disable(db, caller, capsule)
    elif wanted:
        status.set_by_hand(db, capsule, wanted)
    reconciler.run(db, s)
    resolve.follow_capsule(db, s, capsule_id)
    return capsules.view(db.get(CapsuleRow, capsule_id))
