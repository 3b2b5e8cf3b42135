from takosumi.ledger import backups
from takosumi.schemas.backups import BackupEnvelope, BackupPage
from takosumi.web.api.parameters import CapsuleId, WorkspaceId
from takosumi.web.routing import Call, Paged, router
from takosumi.workflows.backups import create_capsule_backup, create_workspace_backup

routes = router("backups")


@routes.get("/workspaces/{workspaceId}/backups")
async def list_backups(call: Call, id: WorkspaceId, window: Paged) -> BackupPage:
    """The backups that were made of the Workspace and of its Capsules."""
    return await call.read_inline(backups.list_backups, id, window)


@routes.post("/workspaces/{workspaceId}/backups", status_code=201)
def back_up_workspace(call: Call, id: WorkspaceId) -> BackupEnvelope:
    """Stores an encrypted export of the Workspace's records."""
    return BackupEnvelope(backup=create_workspace_backup(call.s, call.caller, id))


@routes.post("/capsules/{capsuleId}/backups", status_code=201)
def back_up_capsule(call: Call, id: CapsuleId) -> BackupEnvelope:
    """Stores an encrypted export for one Capsule."""
    return BackupEnvelope(backup=create_capsule_backup(call.s, call.caller, id))
