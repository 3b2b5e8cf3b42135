"""What spans Capsules: Dependencies, OutputShares, RunGroups, freezes and backups."""

from collections.abc import Iterator

from takosumi.client.transport import Transport, path
from takosumi.schemas import dependencies as d
from takosumi.schemas import freezes as f
from takosumi.schemas.backups import Backup, BackupEnvelope, BackupPage
from takosumi.schemas.drift import DriftSchedule, ScheduledCheck
from takosumi.schemas.groups import (
    DriftCheckRequest,
    GroupApproval,
    GroupChanges,
    GroupRequest,
    RunGroupEnvelope,
    UpdateRequest,
)
from takosumi.schemas.selection import Selection


class GraphRoutes(Transport):
    """Across Capsules"""

    def graph(self, workspace_id: str) -> d.Graph:
        return self._call(d.Graph, "GET", path("/workspaces/{}/graph", workspace_id))

    def dependencies(self, capsule_id: str) -> d.Dependencies:
        return self._call(d.Dependencies, "GET", path("/capsules/{}/dependencies", capsule_id))

    def add_dependency(self, consumer_id: str, request: d.DependencyCreate) -> d.Dependency:
        """Has the consumer take Outputs of another Capsule as its variables."""
        route = path("/capsules/{}/dependencies", consumer_id)
        return self._call(d.DependencyEnvelope, "POST", route, request).dependency

    def remove_dependency(self, dependency_id: str) -> None:
        self._do("DELETE", path("/dependencies/{}", dependency_id))

    def shares(self, workspace_id: str) -> Iterator[d.OutputShare]:
        for page in self._pages(d.OutputSharePage, "/output-shares", workspaceId=workspace_id):
            yield from page.shares

    def create_share(self, request: d.OutputShareCreate) -> d.OutputShare:
        return self._call(d.OutputShareEnvelope, "POST", "/output-shares", request).share

    def approve_share(self, share_id: str) -> d.OutputShare:
        return self._call(
            d.OutputShareEnvelope, "POST", path("/output-shares/{}/approve", share_id)
        ).share

    def decline_share(self, share_id: str) -> d.OutputShare:
        return self._call(
            d.OutputShareEnvelope, "POST", path("/output-shares/{}/decline", share_id)
        ).share

    def revoke_share(self, share_id: str) -> d.OutputShare:
        return self._call(
            d.OutputShareEnvelope, "POST", path("/output-shares/{}/revoke", share_id)
        ).share

    def plan_update(
        self, workspace_id: str, request: UpdateRequest | None = None
    ) -> RunGroupEnvelope:
        route = path("/workspaces/{}/plan-update", workspace_id)
        return self._call(RunGroupEnvelope, "POST", route, request)

    def drift_schedule(self, workspace_id: str) -> Iterator[ScheduledCheck]:
        """Soonest first."""
        for page in self._pages(DriftSchedule, path("/workspaces/{}/drift-schedule", workspace_id)):
            yield from page.checks

    def check_workspace_drift(
        self, workspace_id: str, *, limit: int | None = None, selection: Selection | None = None
    ) -> RunGroupEnvelope:
        route = path("/workspaces/{}/drift-check", workspace_id)
        return self._call(
            RunGroupEnvelope, "POST", route, DriftCheckRequest(limit=limit, **dict(selection or {}))
        )

    def group_runs(self, workspace_id: str, request: GroupRequest) -> RunGroupEnvelope:
        route = path("/workspaces/{}/run-groups", workspace_id)
        return self._call(RunGroupEnvelope, "POST", route, request)

    def run_group(self, group_id: str) -> RunGroupEnvelope:
        return self._call(RunGroupEnvelope, "GET", path("/run-groups/{}", group_id))

    def run_group_changes(self, group_id: str) -> GroupChanges:
        return self._call(GroupChanges, "GET", path("/run-groups/{}/changes", group_id))

    def freezes(self, workspace_id: str) -> list[f.Freeze]:
        return self._call(f.FreezeList, "GET", path("/workspaces/{}/freezes", workspace_id)).freezes

    def freeze(self, workspace_id: str, request: f.FreezeRequest) -> f.FreezeEnvelope:
        return self._call(
            f.FreezeEnvelope, "POST", path("/workspaces/{}/freezes", workspace_id), request
        )

    def unfreeze(self, workspace_id: str, selection: Selection) -> f.Unfrozen:
        return self._call(
            f.Unfrozen, "POST", path("/workspaces/{}/unfreeze", workspace_id), selection
        )

    def lift_freeze(self, freeze_id: str) -> f.Unfrozen:
        return self._call(f.Unfrozen, "DELETE", path("/freezes/{}", freeze_id))

    def approve_run_group(
        self, group_id: str, *, plan_digests: dict[str, str] | None = None
    ) -> RunGroupEnvelope:
        """With `plan_digests`, by Run id, only the plans that were reviewed."""
        body = GroupApproval(plan_digests=plan_digests)
        return self._call(RunGroupEnvelope, "POST", path("/run-groups/{}/approve", group_id), body)

    def backups(self, workspace_id: str) -> Iterator[Backup]:
        for page in self._pages(BackupPage, path("/workspaces/{}/backups", workspace_id)):
            yield from page.backups

    def back_up_workspace(self, workspace_id: str) -> Backup:
        return self._call(
            BackupEnvelope, "POST", path("/workspaces/{}/backups", workspace_id)
        ).backup

    def back_up_capsule(self, capsule_id: str) -> Backup:
        return self._call(BackupEnvelope, "POST", path("/capsules/{}/backups", capsule_id)).backup
