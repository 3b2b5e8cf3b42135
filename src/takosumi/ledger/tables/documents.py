"""The models of JSON columns that are never sent. The others are the wire's own."""

from typing import Literal

from pydantic import ConfigDict, Field

from takosumi.schemas.builds import LifecycleAction
from takosumi.schemas.changes import Revision
from takosumi.schemas.common import Wire
from takosumi.schemas.installs import InstallCapsule, InstallOptions, InstallSource
from takosumi.schemas.policy import BindingProfile
from takosumi.schemas.provider_lock import Lock
from takosumi.schemas.runs import ChangeCounts, Counterpart
from takosumi.schemas.sources import SyncIntent
from takosumi.schemas.state import OutputFacts, StateOrigin


class Empty(Wire):
    model_config = ConfigDict(extra="forbid", frozen=True)


class StoredState(Wire):
    """A state document that is safe in blob storage."""

    blob_ref: str
    digest: str
    size_bytes: int
    lineage: str
    serial: int
    resource_count: int


class PlanOptions(Wire):
    mode: Literal["plan", "destroy", "refresh", "output"] = "plan"
    runner_id: str
    target: list[str] | None = None
    replace: list[str] | None = None
    upgrade_providers: bool = False
    deployed: bool = False  # of the deployed commit, and not the newest
    automatic: bool = False  # applied by itself, if it needs no approval
    rollback: bool = False  # of code that the Capsule has left behind
    overrides_ref: str | None = None  # a trial's own values
    generate_config: bool = False
    of_many: bool = False  # asked for with its whole RunGroup


class SyncOptions(Wire):
    path: str
    intent: SyncIntent
    trial: Literal[True] | None = None


class PendingEdit(Wire):
    stored: StoredState
    origin: StateOrigin
    diff_ref: str
    changes: ChangeCounts | None = None
    releases: bool = False  # it ends the Capsule, and `stored` is the state that is handed over
    command: list[str] | None = None  # `mv` or `rm`, and its masked addresses
    counterpart: Counterpart | None = None
    brought_ref: str | None = None  # the secrets in what comes from another Capsule
    provider_lock: Lock = Field(default_factory=dict)  # of what comes from there
    files_ref: str | None = None  # its kept files, with those that come from there


RunOptions = PlanOptions | SyncOptions | PendingEdit | Empty


class PolicyFacts(Wire):
    """What the rules ask about. A plan keeps its own, so that its apply is judged again."""

    providers: list[str] = Field(default_factory=list)
    resource_types: list[str] = Field(default_factory=list)
    data_source_types: list[str] = Field(default_factory=list)
    provisioner_types: list[str] = Field(default_factory=list)
    unlocked_providers: list[str] = Field(default_factory=list)
    unbound_providers: list[str] = Field(default_factory=list)
    connection_ids: list[str] = Field(default_factory=list)
    lifecycle_actions: list[LifecycleAction] = Field(default_factory=list)
    oidc_scopes: list[str] = Field(default_factory=list)
    manifest_access: list[BindingProfile] = Field(default_factory=list)
    uses_registry: bool = False
    grows_to: int | None = None  # the number of resources, if the plan raises it


class StateRead(Wire):
    """A place that terraform_remote_state names. Without a producer, it is read where it is."""

    place: str
    spellings: list[str]
    producer_id: str | None = None
    problem: str | None = None
    withheld: list[str] = Field(default_factory=list)  # sensitive Outputs, for want of consent
    # Without facts about its Outputs: the reader's own state, or one that was only imported.
    is_raw: bool = False
    is_own: bool = False


class DependencyPin(Wire):
    """One variable's value, by where it is kept."""

    variable: str
    dependency_id: str
    state_version_id: str
    outputs: dict[str, str]  # name: fingerprint. Empty if an optional Output is missing.
    as_state: bool = False  # the variable gets the path of a state file with these Outputs
    sensitive: bool = False
    read: StateRead | None = None
    planned_ref: str | None = None  # then the values are planned ones, and not the state's
    unknown: list[str] = Field(default_factory=list)  # the producer's plan cannot tell them yet


class PlannedOutputs(Wire):
    """What a producer would offer. One that is not known yet has its present value, if any."""

    ref: str
    state_version_id: str
    facts: dict[str, OutputFacts]
    nulls: list[str]
    unknown: list[str]


class Fingerprints(Wire):
    """What two plans must share to be the same plan, sensitive values included."""

    inputs: dict[str, str]  # by the words for each
    changes: dict[str, str]  # by masked address


class RevisionTarget(Wire):
    source: InstallSource
    capsule: InstallCapsule
    options: InstallOptions
    revision: Revision
