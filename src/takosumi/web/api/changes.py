from typing import Annotated

from fastapi import Path

from takosumi.ledger.access import Action
from takosumi.ledger.capsules import install_plans
from takosumi.schemas.capsules import CapsuleEnvelope
from takosumi.schemas.changes import (
    ConfigurationPlan,
    ConfigurationRequest,
    DiscardRequest,
    ReadoptionRequest,
    RevisionPlanEnvelope,
    RevisionRequest,
)
from takosumi.schemas.runs import RunEnvelope
from takosumi.web.api.installs import reconcile, unconfirmed
from takosumi.web.api.parameters import CapsuleId, IdempotencyKey, StateVersionId, replay
from takosumi.web.long_poll import Prefer
from takosumi.web.routing import Call, router
from takosumi.workflows.capsules import configure, revise, rollback

routes = router("changes")
RevisionPlanId = Annotated[str, Path(alias="revisionPlanId")]


@routes.post(
    "/capsules/{capsuleId}/revision-plans", status_code=201, responses=replay(RevisionPlanEnvelope)
)
def create_revision_plan(
    call: Call, id: CapsuleId, body: RevisionRequest, key: IdempotencyKey = None
) -> RevisionPlanEnvelope:
    """Begins to move the Capsule to another ref. Reconcile it to get a plan."""
    envelope, created = call.write(revise.create, call.s, id, key, body)
    call.status = 201 if created else 200
    return envelope


@routes.get("/revision-plans/{revisionPlanId}")
def get_revision_plan(call: Call, id: RevisionPlanId) -> RevisionPlanEnvelope:
    """Where a revision plan stands. Reading it takes no step."""
    return revise.envelope(call.read(install_plans.load, Action.READ, "revision", id))


@routes.post(
    "/revision-plans/{revisionPlanId}/reconcile", responses=unconfirmed(RevisionPlanEnvelope)
)
async def reconcile_revision_plan(
    call: Call, id: RevisionPlanId, prefer: Prefer = None
) -> RevisionPlanEnvelope:
    """Takes at most one step. Repeat while `nextAction` is `reconcile`."""
    return revise.envelope(await reconcile(call, "revision", id, revise.STEPS, prefer))


def _configure(
    call: Call, id: str, key: str | None, body: ConfigurationRequest
) -> ConfigurationPlan:
    result = configure.create(call.s, call.caller, id, key, body)
    call.status = 200 if result.replayed else 201
    return result


@routes.post(
    "/capsules/{capsuleId}/configuration-plans",
    status_code=201,
    responses=replay(ConfigurationPlan),
)
def create_configuration_plan(
    call: Call, id: CapsuleId, body: ConfigurationRequest, key: IdempotencyKey = None
) -> ConfigurationPlan:
    """Changes variables and bindings, and plans the deployed code with them."""
    return _configure(call, id, key, body)


@routes.post(
    "/capsules/{capsuleId}/re-adoption-plans", status_code=201, responses=replay(ConfigurationPlan)
)
def create_readoption_plan(
    call: Call, id: CapsuleId, body: ReadoptionRequest, key: IdempotencyKey = None
) -> ConfigurationPlan:
    """Changes any setting, and plans the named snapshot with it."""
    return _configure(call, id, key, body)


@routes.post("/capsules/{capsuleId}/discard-configuration")
def discard_configuration(call: Call, id: CapsuleId, body: DiscardRequest) -> CapsuleEnvelope:
    """Withdraws the configuration plans and re-adoptions that have not been applied."""
    return CapsuleEnvelope(capsule=call.write(configure.discard, call.s, id, body))


@routes.post("/state-versions/{stateVersionId}/rollback-plan", status_code=201)
def plan_rollback(call: Call, id: StateVersionId) -> RunEnvelope:
    """Plans that version's code with today's configuration and state."""
    return RunEnvelope(run=rollback.request_rollback(call.s, call.caller, id))
