"""What a deployment offers, and who may use it."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from takosumi.schemas.common import Closed, Id, Name, Page, Wire

InterfaceName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_.-]{0,127}$")]
# One OAuth scope token.
Permission = Annotated[str, Field(pattern=r"^[\x21\x23-\x5b\x5d-\x7e]{1,256}$")]
Permissions = Annotated[
    list[Permission], Field(min_length=1, max_length=64), AfterValidator(lambda p: sorted(set(p)))
]
Labels = Annotated[dict[Name, Annotated[str, Field(max_length=256)]], Field(max_length=64)]
Pointer = Annotated[str, Field(pattern=r"^(/([^~/]|~[01])*)*$", max_length=1024)]
InterfacePhase = Literal["Pending", "Resolved", "NotReady", "Unknown", "Terminating", "Retired"]
BindingPhase = Literal["Pending", "Ready", "NotReady", "Revoked"]


class OwnerRef(Closed):
    kind: Literal["Workspace", "Capsule"]
    id: Id


class SubjectRef(Closed):
    kind: Literal["Principal", "ServiceAccount", "Capsule"]
    id: Id


class LiteralInput(Closed):
    source: Literal["literal"]
    value: Any


class OutputInput(Closed):
    source: Literal["capsule_output"]
    capsule_id: Id | None = Field(None, description="Default: the Capsule that owns it.")
    output_name: Name
    pointer: Pointer | None = None


def _not_of_a_resource(value: Any) -> Any:
    if isinstance(value, dict) and value.get("source") == "resource_output":
        raise ValueError("resource_output is for old Resources, and there are none here")
    return value


Input = Annotated[
    LiteralInput | OutputInput, Field(discriminator="source"), BeforeValidator(_not_of_a_resource)
]


class Access(Closed):
    visibility: Literal["private", "workspace", "public"]
    resource_uri_input: InterfaceName | None = None


class InterfaceSpec(Closed):
    type: Name
    version: Name
    document: Any
    document_schema: dict[str, Any] | None = None
    inputs: Annotated[dict[InterfaceName, Input], Field(max_length=64)] | None = None
    access: Access

    @model_validator(mode="after")
    def _audience_is_an_input(self) -> Self:
        if self.access.resource_uri_input not in (None, *(self.inputs or {})):
            raise ValueError("access.resourceUriInput must name one of the inputs")
        return self


class Condition(Closed):
    type: Name
    status: Literal["true", "false", "unknown"]
    reason: Name | None = None
    message: Annotated[str, Field(max_length=2000)] | None = None
    observed_generation: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    last_transition_at: datetime | None = None


class Provenance(Wire):
    source: Literal["literal", "capsule_output"]
    spec_generation: int | None = None
    output_id: str | None = None
    output_digest: str | None = None
    output_name: str | None = None
    pointer: str | None = None
    run_id: str | None = None
    state_version_id: str | None = None


class MaterializedFrom(Wire):
    source: Literal["capsule_blueprint", "capsule_required_interface"]
    key: str


class InterfaceMetadata(Wire):
    id: str
    workspace_id: str
    name: str
    owner_ref: OwnerRef
    generation: int
    labels: dict[str, str] | None = None
    materialized_from: MaterializedFrom | None = None
    created_at: datetime
    updated_at: datetime


class InterfaceStatus(Wire):
    phase: InterfacePhase
    observed_generation: int
    resolved_revision: int
    resolved_inputs: dict[str, Any] | None = None
    provenance: dict[str, Provenance] | None = None
    conditions: list[Condition] | None = None


class Interface(Wire):
    api_version: Literal["takosumi.dev/v1alpha1"] = "takosumi.dev/v1alpha1"
    kind: Literal["Interface"] = "Interface"
    metadata: InterfaceMetadata
    spec: InterfaceSpec
    status: InterfaceStatus

    @property
    def etag(self) -> str:
        return f'"if-{self.metadata.generation}-{self.status.resolved_revision}"'


class InterfaceCreate(Closed):
    workspace_id: Id
    name: InterfaceName
    owner_ref: OwnerRef
    labels: Labels | None = None
    spec: InterfaceSpec


class InterfacePatch(Closed):
    name: InterfaceName | None = None
    labels: Labels | None = None
    spec: InterfaceSpec | None = None


class StatusReport(Closed):
    conditions: Annotated[list[Condition], Field(min_length=1, max_length=16)]


class InterfacePage(Page):
    interfaces: list[Interface]


class Delivery(Closed):
    type: Name
    credential_ref: Id | None = None
    options: Annotated[dict[str, Any] | None, AfterValidator(lambda given: given or None)] = None


class BindingCreate(Closed):
    subject_ref: SubjectRef
    permissions: Permissions
    delivery: Delivery


class BindingSpec(BindingCreate):
    interface_id: str


class BindingMetadata(Wire):
    id: str
    workspace_id: str
    generation: int
    materialized_from: MaterializedFrom | None = None
    created_at: datetime
    updated_at: datetime


class BindingStatus(Wire):
    phase: BindingPhase
    observed_interface_revision: int
    conditions: list[Condition] | None = None


class Holder(Wire):
    """The member behind a Principal, and the app that knows them by that subject if one does."""

    account_id: str
    email: str
    capsule_id: str | None = None
    capsule_name: str | None = None


class InterfaceBinding(Wire):
    api_version: Literal["takosumi.dev/v1alpha1"] = "takosumi.dev/v1alpha1"
    kind: Literal["InterfaceBinding"] = "InterfaceBinding"
    metadata: BindingMetadata
    spec: BindingSpec
    status: BindingStatus
    holder: Holder | None = Field(None, description="Never given to an app's token.")


class BindingPage(Page):
    bindings: list[InterfaceBinding]


class RevocationCreate(Closed):
    account_id: Id


class Revocation(Wire):
    bindings: list[InterfaceBinding] = Field(description="Those that it ended.")


class TokenRequest(Closed):
    permission: Permission


class InterfaceToken(Wire):
    """In OAuth's spelling."""

    model_config = ConfigDict(alias_generator=None)

    access_token: str
    token_type: Literal["Bearer"] = "Bearer"
    expires_in: int
    expires_at: datetime
    scope: str
    resource: str


class HostProof(Wire):
    host: str
    challenge: str
    proved: bool
    blocked: str | None = Field(None, description="Why this check could not look over HTTPS.")
    detail: str
