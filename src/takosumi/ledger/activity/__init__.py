"""A Workspace's audit trail. An event is written in the transaction that it describes."""

import getpass
import os
from collections import Counter
from contextlib import suppress
from typing import Any

from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from takosumi.base.database import Session
from takosumi.base.ids import new_id
from takosumi.ledger.tables.activity import AccountEventRow, ActivityRow
from takosumi.ledger.tables.workspaces import Owned, WorkspaceRow
from takosumi.schemas import codec
from takosumi.schemas.activity import Changed


def record(
    db: Session,
    actor_id: str | None,
    action: str,
    target: Owned | WorkspaceRow,
    run_id: str | None = None,
    workspace_id: str | None = None,
    /,
    **facts: Any,
) -> None:
    """`action` is `<target type>.<what happened>`. `facts` must hold no values."""
    workspace_id = workspace_id or str(getattr(target, "workspace_id", target.id))
    target_type = action.partition(".")[0]
    db.insert(
        ActivityRow,
        id=new_id("act"),
        workspace_id=workspace_id,
        actor_id=actor_id,
        action=action,
        target_type=target_type,
        target_id=target.id,
        capsule_id=_capsule_of(target, target_type),
        run_id=target.id if target_type == "run" else run_id,
        facts={key: value for key, value in facts.items() if value is not None},
    )
    db.publish(workspace_id)


def _capsule_of(target: Owned | WorkspaceRow, target_type: str) -> str | None:
    if target_type == "capsule":
        return target.id
    names = ("capsule_id", "consumer_capsule_id", "producer_capsule_id", "owner_id")
    found = (getattr(target, name, None) for name in names)
    return next((id for id in found if id and id.startswith("cap_")), None)


def _label(rule: dict[str, Any]) -> str:
    return str(rule.get("name") or ", ".join(rule.get("environments", ["*"])))


def _by_label(rules: list[dict[str, Any]]) -> dict[tuple[str, int], dict[str, Any]]:
    seen, found = Counter[str](), {}
    for rule in rules:
        seen[name := _label(rule)] += 1
        found[name, seen[name]] = rule
    return found


def changed(before: BaseModel, after: BaseModel, *names: str) -> list[Changed]:
    """Among the named fields, or all. Of a list of rules, each rule that differs."""
    old, new = (codec.loads(codec.dumps(model)) for model in (before, after))
    found = []
    for field in map(to_camel, names) if names else old | new:
        one, other = old.get(field), new.get(field)
        lists = [side or [] for side in (one, other)]
        if all(
            isinstance(it, list) and all(isinstance(x, dict) for x in it) for it in lists
        ) and any(lists):
            was, now = map(_by_label, lists)
            keys = (key for key in was | now if was.get(key) != now.get(key))
            found += [
                Changed(field=field, name=k[0], before=was.get(k), after=now.get(k)) for k in keys
            ]
        elif one != other:
            found.append(Changed(field=field, before=one, after=other))
    return found


def record_for_account(
    db: Session, actor_id: str | None, action: str, account_id: str | None, /, **facts: str | None
) -> None:
    """Without an actor it was done on the server's data, and the system's user is all we know."""
    if actor_id is None:
        with suppress(OSError, KeyError):
            facts["osUser"] = os.environ.get("SUDO_USER") or getpass.getuser()
    db.insert(
        AccountEventRow,
        id=new_id("act"),
        actor_id=actor_id,
        action=action,
        account_id=account_id,
        facts={key: value for key, value in facts.items() if value},
    )
