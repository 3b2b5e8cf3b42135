from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from takosumi.schemas.common import Closed, Count, Id, Wire
from takosumi.schemas.runs import Run

GroupType = Literal["workspace_update", "workspace_drift_check"]
GroupStatus = Literal["running", "waiting_approval", "failed", "cancelled", "succeeded"]


class RunGroup(Wire):
    id: str
    workspace_id: str
    type: GroupType
    status: GroupStatus
    graph_json: str = Field(description="`{order: [[capsuleId]], runs: {capsuleId: runId}}`")
    created_at: datetime
    finished_at: datetime | None = None


class RunGroupEnvelope(Wire):
    run_group: RunGroup
    runs: list[Run] = Field(description="Each Capsule's newest, producers first.")


class DriftCheckRequest(Wire):
    limit: Annotated[Count, Field(ge=1)] | None = None


class GroupApproval(Wire):
    plan_digests: dict[Id, Id] | None = Field(
        None, description="By Run id: the plans that you reviewed. Default: all that wait by then."
    )


class GroupRequest(Closed):
    run_ids: Annotated[list[Id], Field(min_length=1, max_length=1000)]
    run_group_id: Id | None = Field(None, description="One of yours to add them to.")
