from takosumi.client.transport import Transport, idempotency, path, patiently, waiting
from takosumi.schemas import changes as c
from takosumi.schemas.capsules import Capsule, CapsuleEnvelope
from takosumi.schemas.runs import Run, RunEnvelope


class ChangeRoutes(Transport):
    """Changing a Capsule"""

    def create_revision_plan(
        self, capsule_id: str, ref: str, *, key: str | None = None
    ) -> c.RevisionPlan:
        route, body = path("/capsules/{}/revision-plans", capsule_id), c.RevisionRequest(ref=ref)
        return self._call(
            c.RevisionPlanEnvelope, "POST", route, body, idempotency(key)
        ).revision_plan

    def revision_plan(self, plan_id: str) -> c.RevisionPlan:
        return self._call(
            c.RevisionPlanEnvelope, "GET", path("/revision-plans/{}", plan_id)
        ).revision_plan

    @patiently
    def reconcile_revision_plan(self, plan_id: str, *, wait: int = 30) -> c.RevisionPlan:
        """One step."""
        route = path("/revision-plans/{}/reconcile", plan_id)
        return self._call(c.RevisionPlanEnvelope, "POST", route, None, waiting(wait)).revision_plan

    def revise(self, capsule_id: str, ref: str, *, key: str | None = None) -> c.RevisionPlan:
        """Returns once the plan is `reviewable` or `failed`. Nothing is applied."""
        plan = self.create_revision_plan(capsule_id, ref, key=key)
        while plan.completed_at is None:
            plan = self.reconcile_revision_plan(plan.id)
        return plan

    def configure(
        self, capsule_id: str, request: c.ConfigurationRequest, *, key: str | None = None
    ) -> c.ConfigurationPlan:
        """A `ReadoptionRequest` makes a re-adoption plan."""
        kind = "re-adoption" if isinstance(request, c.ReadoptionRequest) else "configuration"
        route = path("/capsules/{}/{}-plans", capsule_id, kind)
        body = {  # null has a meaning here
            field.alias or name: getattr(request, name)
            for name, field in type(request).model_fields.items()
            if name in request.model_fields_set or getattr(request, name) is not None
        }
        return self._call(c.ConfigurationPlan, "POST", route, body, idempotency(key))

    def discard_configuration(self, capsule_id: str, request: c.DiscardRequest) -> Capsule:
        route = path("/capsules/{}/discard-configuration", capsule_id)
        return self._call(CapsuleEnvelope, "POST", route, request).capsule

    def plan_rollback(self, state_version_id: str) -> Run:
        route = path("/state-versions/{}/rollback-plan", state_version_id)
        return self._call(RunEnvelope, "POST", route).run

    def check_drift(self, capsule_id: str) -> Run:
        return self._call(RunEnvelope, "POST", path("/capsules/{}/drift-check", capsule_id)).run
