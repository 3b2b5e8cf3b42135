"""The Interface that each consumer has chosen, and the Outputs that a failed apply has changed"""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

# Nobody has compared these with the state that came after them.
_DOUBT_OUTPUTS = """
UPDATE outputs SET outdated = '[""]' WHERE EXISTS (
    SELECT 1 FROM capsules c JOIN state_versions v ON v.id = c.current_state_version_id
    WHERE c.output_id = outputs.id AND v.partial
)"""
_CONSUMERS = """
SELECT DISTINCT c.id AS capsule_id, c.workspace_id, k.id, k.settings
FROM install_configs k
JOIN runs r ON r.install_config_id = k.id
JOIN capsules c ON c.id = r.capsule_id
WHERE c.status <> 'destroyed' AND k.settings LIKE '%"requiredInterfaces"%'
"""
_LAST_BOUND = """
SELECT i.id FROM interface_bindings b JOIN interfaces i ON i.id = b.interface_id
WHERE b.consumer_capsule_id = :capsule AND i.type = :type AND i.version = :version
ORDER BY b.phase = 'Revoked', b.created_at DESC, b.id DESC LIMIT 1
"""
_ALIKE = """
SELECT id, owner_kind, phase, spec FROM interfaces
WHERE workspace_id = :workspace AND type = :type AND version = :version AND phase <> 'Retired'
"""


def _in_use(db: sa.Connection, config: sa.Row[Any], wanted: dict[str, str]) -> str | None:
    """The one that people were last bound to, or else the one that a sign-in would have found."""
    if bound := db.scalar(sa.text(_LAST_BOUND), wanted | {"capsule": config.capsule_id}):
        return str(bound)
    offered = [
        row
        for row in db.execute(sa.text(_ALIKE), wanted | {"workspace": config.workspace_id})
        if row.owner_kind == "Workspace"
        or json.loads(row.spec)["access"]["visibility"] != "private"
    ]
    found = [row for row in offered if row.phase == "Resolved"] or offered
    return found[0].id if len(found) == 1 else None


def upgrade() -> None:
    op.add_column("outputs", sa.Column("outdated", sa.Text()))
    op.execute(_DOUBT_OUTPUTS)
    db = op.get_bind()
    for config in db.execute(sa.text(_CONSUMERS)).all():
        settings = json.loads(config.settings)
        needs = settings.get("requiredInterfaces") or []
        found = {need["key"]: _in_use(db, config, need["interface"]) for need in needs}
        if chosen := {key: id for key, id in found.items() if id}:
            text = json.dumps(settings | {"interfaceIds": chosen}, separators=(",", ":"))
            save = sa.text("UPDATE install_configs SET settings = :text WHERE id = :id")
            db.execute(save, {"text": text, "id": config.id})
        recheck = sa.text("UPDATE capsules SET recheck_at = created_at WHERE id = :id")
        db.execute(recheck, {"id": config.capsule_id})
