"""One Capsule's Outputs as another's inputs, within a Workspace or shared with another."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from takosumi.schemas.builds import OutputType
from takosumi.schemas.common import Flag, Id, Name, Page, Wire
from takosumi.schemas.modules import Identifier

DependencyMode = Literal["variable_injection", "remote_state", "published_output"]
Visibility = Literal["workspace", "cross_workspace"]


class OutputMapping(Wire):
    output: Name = Field(alias="from")
    to: Identifier
    required: Flag = True
    type: OutputType | None = None
    sensitive: Flag | None = Field(None, description="Take it even if it is sensitive.")


class DependencyCreate(Wire):
    producer_capsule_id: Id
    mode: DependencyMode = "variable_injection"
    outputs: Annotated[dict[Name, OutputMapping], Field(max_length=128)] = Field(
        default_factory=dict
    )
    visibility: Visibility = "workspace"
    sensitive: Flag | None = Field(
        None, description="Blocks that name the producer's former state get sensitive Outputs too."
    )

    @model_validator(mode="after")
    def _is_a_valid_pair(self) -> Self:
        if (self.mode == "published_output") != (self.visibility == "cross_workspace"):
            raise ValueError("mode published_output and visibility cross_workspace go together")
        if self.mode != "remote_state" and not self.outputs:
            raise ValueError("outputs must map at least one Output to a variable")
        if self.sensitive and (self.mode != "remote_state" or self.outputs):
            raise ValueError("sensitive goes with mode remote_state alone. Mappings have their own")
        return self


class Dependency(Wire):
    id: str
    workspace_id: str
    producer_capsule_id: str
    consumer_capsule_id: str
    mode: DependencyMode
    outputs: dict[str, OutputMapping]
    visibility: Visibility
    former_state: str | None = Field(None, description="The place that the consumer's code names.")
    sensitive: bool | None = None
    created_at: datetime


class DependencyEnvelope(Wire):
    dependency: Dependency


class Dependencies(Wire):
    as_producer: list[Dependency]
    as_consumer: list[Dependency]


class GraphNode(Wire):
    capsule_id: str
    name: str
    environment: str
    status: str


class GraphEdge(Wire):
    id: str
    producer_capsule_id: str
    consumer_capsule_id: str
    outputs: dict[str, OutputMapping]


class Graph(Wire):
    nodes: list[GraphNode]
    edges: list[GraphEdge]


class SharedOutput(Wire):
    name: Name
    alias: Name | None = None
    type: OutputType | None = None
    sensitive: Flag = False

    @property
    def received_as(self) -> str:
        return self.alias or self.name


class SensitivePolicy(Wire):
    allow: Flag
    reason: Annotated[str, Field(max_length=2000)] | None = None


class OutputShareCreate(Wire):
    from_workspace_id: Id
    to_workspace_id: Id
    producer_capsule_id: Id
    outputs: Annotated[list[SharedOutput], Field(min_length=1, max_length=128)]
    sensitive_policy: SensitivePolicy | None = None


class OutputShare(Wire):
    id: str
    from_workspace_id: str
    to_workspace_id: str
    producer_capsule_id: str
    from_workspace_handle: str | None = None
    to_workspace_handle: str | None = Field(None, description="Once the receiver has accepted.")
    producer_name: str | None = Field(None, description="As `name@environment`.")
    outputs: list[SharedOutput]
    status: Literal["pending", "active", "revoked"] = Field(description="Declined is `revoked`.")
    created_at: datetime
    accepted_at: datetime | None = None
    revoked_at: datetime | None = None


class OutputShareEnvelope(Wire):
    share: OutputShare


class OutputSharePage(Page):
    shares: list[OutputShare]
