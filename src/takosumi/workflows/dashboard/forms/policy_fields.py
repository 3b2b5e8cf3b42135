"""The policy as a form. A rule that the form does not show, or does not change, stays as it is."""

from typing import Any

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.base.ids import digest
from takosumi.ledger import access, workspaces
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas import codec
from takosumi.schemas.builds import COMMAND_CAPABILITY
from takosumi.schemas.policy import Policy
from takosumi.schemas.workspaces import WorkspacePatch

Fields = dict[str, Any]  # by the rule's path in the policy, which is also its field's name

# No list allows everything, and an empty one nothing.
ALLOWED = (
    "allowedProviders",
    "allowedResourceTypes",
    "allowedDataSourceTypes",
    "allowedProvisionerTypes",
)
REQUIRED = "providerCredentials.requiredProviders"
COUNTS = ("quota.capsules", "quota.resources")
ACTIONS = "lifecycleActions"
FLAGS = (
    "providerLockfile.requireDigest",
    "providerInstallation.requireMirror",
    f"{ACTIONS}.allowProviderCredentials",
)


def _document(policy: Policy) -> dict[str, Any]:
    return policy.model_dump(by_alias=True, exclude_none=True)


def fields_of(policy: Policy) -> Fields:
    document, actions = _document(policy), policy.lifecycle_actions

    def at(path: str) -> Any:
        group, _, name = path.rpartition(".")
        return (document.get(group, {}) if group else document).get(name)

    runs_commands = actions is not None and (
        "runner" in actions.allowed_executors
        and COMMAND_CAPABILITY in actions.allowed_runner_capabilities
    )
    rules = {path: at(path) for path in (*ALLOWED, *COUNTS)}
    rules |= {path: bool(at(path)) for path in FLAGS}
    return rules | {REQUIRED: at(REQUIRED) or [], ACTIONS: runs_commands}


def version(policy: Policy) -> str:
    return digest(codec.canonical(fields_of(policy)))


def _put(document: dict[str, Any], path: str, value: Any) -> None:
    group, _, name = path.rpartition(".")
    if path.startswith(ACTIONS):
        document.setdefault(ACTIONS, {"allowedExecutors": [], "allowedRunnerCapabilities": []})
    if path != ACTIONS:
        (document.setdefault(group, {}) if group else document)[name] = value
        return
    actions = document[ACTIONS]
    executors = set(actions["allowedExecutors"])
    actions["allowedExecutors"] = sorted(
        executors | {"runner"} if value else executors - {"runner"}
    )
    if value and COMMAND_CAPABILITY not in actions["allowedRunnerCapabilities"]:
        actions["allowedRunnerCapabilities"].append(COMMAND_CAPABILITY)


def save(db: Session, caller: Caller, workspace_id: str, fields: Fields, seen: str) -> None:
    access.require(db, caller, Action.WRITE, workspace_id)
    db.get(WorkspaceRow, workspace_id, lock=True)
    policy = access.policy_of(db, workspace_id)
    if seen != version(policy):
        raise Conflict(
            "Someone changed the policy after you opened it. "
            "Open this tab again to see their rules, or save again to replace them."
        )
    document, before = _document(policy), fields_of(policy)
    for path, value in fields.items():
        if value != before[path]:
            _put(document, path, value)
    if (changed := Policy.model_validate(document)) != policy:
        workspaces.update(db, caller, workspace_id, WorkspacePatch(policy=changed))
