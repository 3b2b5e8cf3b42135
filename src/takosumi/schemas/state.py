from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from takosumi.schemas.builds import OutputType
from takosumi.schemas.common import Closed, Count, Id, Name, Page, Printable, Wire
from takosumi.schemas.runs import Run
from takosumi.secrecy.net import Origin

Address = Annotated[str, Field(min_length=1, max_length=1024, pattern=r"^[^-]"), Printable]
StateOrigin = Literal["apply", "import", "push", "edit", "late"]


class StateVersion(Wire):
    id: str
    workspace_id: str
    capsule_id: str
    environment: str
    generation: int
    origin: StateOrigin
    partial: bool
    beside: bool = Field(description="It arrived after the state moved on and was never current.")
    resource_count: int
    source_snapshot_id: str | None = None
    digest: str
    size_bytes: int
    created_by_run_id: str
    created_at: datetime


class StateVersionEnvelope(Wire):
    state_version: StateVersion


class HeldStateEdit(Wire):
    """An approval rule holds the edit back. Approve and apply this Run to make it."""

    run: Run


class StateVersionPage(Page):
    state_versions: list[StateVersion]


class StateImport(Wire):
    id: str
    workspace_id: str
    resource_count: int
    expires_at: datetime


class StateImportEnvelope(Wire):
    state_import: StateImport


class MoveTarget(Closed):
    capsule_id: Id
    generation: Count


class StateMove(Closed):
    source: Address
    destination: Address
    to: MoveTarget | None = Field(None, description="Another Capsule of the same Workspace.")


class StateEdit(Closed):
    generation: Count
    move: StateMove | None = None
    remove: Annotated[list[Address], Field(min_length=1, max_length=500)] | None = None

    @model_validator(mode="after")
    def _one_edit(self) -> Self:
        if (self.move is None) == (self.remove is None):
            raise ValueError("give one of move and remove")
        return self


class InventoryResource(Wire):
    address: str
    type: str
    provider_source: str | None = None
    tainted: Literal[True] | None = None


class Inventory(Wire):
    kind: Literal["takosumi.capsule-current-resource-inventory@v1"]
    capsule_id: str
    workspace_id: str
    environment: str
    state_version_id: str
    generation: int
    apply_run_id: str
    plan_run_id: str
    recorded_at: datetime
    availability: Literal["recorded"]
    resources: list[InventoryResource]


class InventoryEnvelope(Wire):
    inventory: Inventory | None


_CAUSES = {
    "sensitive": "is sensitive",
    "too_large": "is too large",
    "credential": "holds what has the form of a credential",
    "variable": "holds the value, now or earlier, of the secret variable {}",
    "connection": "holds a Connection's credential {}",
    "server": "holds a credential from the server's {}",
    "attribute": "holds the sensitive value of {}",
    "output": "holds the value of the Output {}, which is sensitive or named like a credential",
}


class WithheldReason(Wire):
    cause: Literal["sensitive", "too_large", "credential"] | Origin
    name: str | None = Field(None, description="Where the secret that it holds comes from.")
    message: str = Field("", description="It goes on from the Output's name.")

    @model_validator(mode="after")
    def _explain(self) -> Self:
        self.message = self.message or _CAUSES[self.cause].format(self.name or "").strip()
        return self


class Output(Wire):
    id: str
    workspace_id: str
    capsule_id: str
    state_generation: int
    public_outputs: dict[str, Any]
    workspace_outputs: dict[str, Any]
    withheld: dict[str, Literal["sensitive", "too_large"]]
    withheld_reasons: dict[str, WithheldReason] = Field(default_factory=dict)
    output_digest: str
    created_at: datetime


class OutputEnvelope(Wire):
    output: Output | None


class RevealRequest(Closed):
    name: Name


class RevealedOutput(Wire):
    name: str
    value: Any = Field(repr=False)


class OutputFacts(Wire):
    """Enough to check and compare a root output without reading it. Never sent."""

    fingerprint: str
    sensitive: bool
    why: str | None = None  # it is withheld
    types: list[OutputType]
