"""What is deployed across a Workspace, and what has happened to one resource."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from takosumi.schemas.common import Page, Wire
from takosumi.schemas.diff import ResourceChange

_Text = Annotated[str, Field(max_length=400)]


class ResourceQuery(Wire):
    q: _Text = Field("", description="Words that its address holds, in any case.")
    type: _Text = Field("", description="Such as `aws_s3_bucket` or `aws_s3_*`.")
    provider: _Text = Field("", description="Such as `aws` or `hashicorp/aws`.")
    module: _Text = Field("", description="Such as `vpc` or `module.vpc`, with those inside it.")


class DeployedResource(Wire):
    capsule_id: str
    capsule_name: str
    environment: str
    address: str
    type: str
    module: str | None = None
    provider_source: str | None = None
    provider_version: str | None = None
    tainted: Literal[True] | None = None


class ResourcePage(Page):
    resources: list[DeployedResource]


class VersionInUse(Wire):
    name: str = Field(description="`opentofu`, or a provider's source.")
    version: str
    capsule_ids: list[str]


class VersionsInUse(Wire):
    versions: list[VersionInUse]


class ResourceEvent(Wire):
    run_id: str
    capsule_id: str
    generation: int
    at: datetime
    commit: str | None = None
    commit_subject: str | None = None
    requested_by: str
    approved_by: list[str]
    applied_by: str
    by_hand: bool = Field(description="Only the state was changed. Then no value is shown.")
    unfinished: bool = Field(description="Its apply failed, so this may be done only in part.")
    outside: bool = Field(description="It changed outside OpenTofu, and this Run recorded that.")
    change: ResourceChange


class ResourceHistory(Page):
    """Newest first, and across moves. A page may be empty, and still have a next one."""

    events: list[ResourceEvent]
