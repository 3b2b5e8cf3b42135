from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from takosumi.schemas.common import Closed, Count, Flag, Id, Wire
from takosumi.schemas.diff import ResourceChange
from takosumi.schemas.runs import Run
from takosumi.schemas.selection import Selection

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


class UpdateRequest(Selection, Closed):
    include_current: Flag = Field(False, description="Also plan those that are not stale.")
    upgrade_providers: Flag = Field(False, description="It implies `includeCurrent`.")


class DriftCheckRequest(Selection):
    limit: Annotated[Count, Field(ge=1)] | None = None


class GroupApproval(Wire):
    plan_digests: dict[Id, Id] | None = Field(
        None, description="By Run id: the plans that you reviewed. Default: all that wait by then."
    )


class GroupRequest(Closed):
    run_ids: Annotated[list[Id], Field(min_length=1, max_length=1000)]
    run_group_id: Id | None = Field(None, description="One of yours to add them to.")


class FoldPlace(Wire):
    addresses: list[str]
    capsule_ids: list[str] = Field(description="Each of them has it at each of these addresses.")


class Fold(Wire):
    """One change, wherever it occurs. Values that are masked may differ between the places."""

    kind: Literal["resource", "drift", "output"]
    change: ResourceChange = Field(description="Of the first place.")
    places: list[FoldPlace]
    capsule_count: int
    missing_capsule_ids: list[str] = Field(description="If most have it, those that do not.")
    is_odd: bool = Field(description="Few have it, where most have some other change in common.")


class GroupChanges(Wire):
    folds: list[Fold] = Field(description="The odd and the destructive ones first.")
    plan_digests: dict[str, str] = Field(description="By Run id: the plans that are folded.")
