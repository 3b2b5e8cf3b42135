from typing import Annotated

from fastapi import Query, Request
from fastapi.concurrency import run_in_threadpool

from takosumi.schemas.runs import RunEnvelope
from takosumi.schemas.trials import GeneratedConfig, TrialBase, TrialRequest, WorkingTree
from takosumi.web import bodies
from takosumi.web.api.parameters import CapsuleId, RunId
from takosumi.web.routing import Call, router
from takosumi.workflows import trials

routes = router("trials")
_ARCHIVE = {"application/x-tar": {"schema": {"type": "string", "format": "binary"}}}
_UPLOAD = {"requestBody": {"required": True, "description": "What differs.", "content": _ARCHIVE}}
_PER_ENTRY = 4096  # tar's headers and padding, for an entry that goes and one that comes


@routes.get("/capsules/{capsuleId}/trial-base")
def get_trial_base(call: Call, id: CapsuleId) -> TrialBase:
    """The files of the Capsule's newest snapshot. It needs the right to send a working tree."""
    return trials.base(call.s, call.caller, id)


@routes.post("/capsules/{capsuleId}/working-trees", status_code=201, openapi_extra=_UPLOAD)
async def send_working_tree(
    call: Call,
    id: CapsuleId,
    request: Request,
    base: Annotated[str, Query(description="The SourceSnapshot that it differs from.")],
) -> WorkingTree:
    """Makes a SourceSnapshot that only a trial can use."""
    s, known = call.s, await run_in_threadpool(call.read, trials.snapshot_for, id, base)
    most = s.settings.limits.snapshot_size + _PER_ENTRY * (s.settings.limits.snapshot_files + 3)
    async with bodies.spooled(request, s.settings.scratch_dir, most) as upload:
        return await run_in_threadpool(trials.receive, s, call.caller, id, known, upload)


@routes.post("/capsules/{capsuleId}/trials", status_code=201)
def plan_trial(call: Call, id: CapsuleId, body: TrialRequest | None = None) -> RunEnvelope:
    """A plan that can never be applied, supersedes nothing and marks nothing."""
    return RunEnvelope(run=trials.request(call.s, call.caller, id, body or TrialRequest()))


@routes.get("/runs/{runId}/generated-config")
def get_generated_config(call: Call, id: RunId) -> GeneratedConfig:
    """What a trial with `generateConfig` wrote, without secrets."""
    return trials.generated_config(call.s, call.caller, id)
