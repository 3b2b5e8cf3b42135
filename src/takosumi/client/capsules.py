from collections.abc import Iterator

from takosumi.client.transport import Transport, idempotency, path, patiently, waiting
from takosumi.schemas import capsules as c
from takosumi.schemas.connections import WorkloadIdentity, WorkloadIdentityEnvelope
from takosumi.schemas.installs import InstallPlan, InstallPlanEnvelope, InstallRequest
from takosumi.schemas.runs import Run, RunEnvelope


class CapsuleRoutes(Transport):
    """Capsules"""

    def create_install_plan(
        self, workspace_id: str, request: InstallRequest, *, key: str | None = None
    ) -> InstallPlan:
        route = path("/workspaces/{}/install-plans", workspace_id)
        return self._call(
            InstallPlanEnvelope, "POST", route, request, idempotency(key)
        ).install_plan

    def install_plan(self, plan_id: str) -> InstallPlan:
        route = path("/install-plans/{}", plan_id)
        return self._call(InstallPlanEnvelope, "GET", route).install_plan

    @patiently
    def reconcile_install_plan(self, plan_id: str, *, wait: int = 30) -> InstallPlan:
        """One step."""
        route = path("/install-plans/{}/reconcile", plan_id)
        return self._call(InstallPlanEnvelope, "POST", route, None, waiting(wait)).install_plan

    def install(
        self, workspace_id: str, request: InstallRequest, *, key: str | None = None
    ) -> InstallPlan:
        """Returns once the plan is `reviewable` or `failed`. Nothing is applied."""
        plan = self.create_install_plan(workspace_id, request, key=key)
        while plan.completed_at is None:
            plan = self.reconcile_install_plan(plan.id)
        return plan

    def capsules(
        self, workspace_id: str, *, name: str | None = None, include_destroyed: bool = False
    ) -> Iterator[c.Capsule]:
        route = path("/workspaces/{}/capsules", workspace_id)
        for page in self._pages(
            c.CapsulePage, route, name=name, includeDestroyed=include_destroyed
        ):
            yield from page.capsules

    def capsule(self, capsule_id: str) -> c.Capsule:
        return self._call(c.CapsuleEnvelope, "GET", path("/capsules/{}", capsule_id)).capsule

    def workload_identity(self, capsule_id: str) -> WorkloadIdentity:
        route = path("/capsules/{}/workload-identity", capsule_id)
        return self._call(WorkloadIdentityEnvelope, "GET", route).workload_identity

    def update_capsule(self, capsule_id: str, patch: c.CapsulePatch) -> c.Capsule:
        route = path("/capsules/{}", capsule_id)
        return self._call(c.CapsuleEnvelope, "PATCH", route, patch).capsule

    def delete_capsule(self, capsule_id: str) -> c.Deletion:
        return self._call(c.Deletion, "DELETE", path("/capsules/{}", capsule_id))

    def release_capsule(self, capsule_id: str, *, generation: int) -> c.Release:
        body = c.ReleaseRequest(generation=generation)
        return self._call(c.Release, "POST", path("/capsules/{}/release", capsule_id), body)

    def install_config(self, config_id: str) -> c.InstallConfig:
        route = path("/capsule-configs/{}", config_id)
        return self._call(c.InstallConfigEnvelope, "GET", route).install_config

    def plan(self, capsule_id: str, request: c.PlanRequest | None = None) -> Run:
        """Starts a plan of the commit that was last fetched. `plan_newest` fetches first."""
        return self._call(RunEnvelope, "POST", path("/capsules/{}/plan", capsule_id), request).run

    def plan_destroy(self, capsule_id: str, request: c.DestroyRequest | None = None) -> Run:
        route = path("/capsules/{}/destroy-plan", capsule_id)
        return self._call(RunEnvelope, "POST", route, request).run
