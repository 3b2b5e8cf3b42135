"""Plans for pull requests, which GitLab calls merge requests."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from takosumi.schemas.common import Closed, Diagnostic, Flag, Id, Name, Page, Printable, Wire
from takosumi.schemas.runs import Run
from takosumi.schemas.sources import GitRef

ForgeKind = Literal["github", "gitlab", "gitea"]
Hold = Literal["fork", "author", "pusher", "pusher_unknown", "access_unknown"]
Status = Literal[
    "checking", "waiting", "planning", "planned", "failed", "cancelled", "skipped", "closed"
]
Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
Number = Annotated[int, Field(strict=True, ge=1, lt=2**31)]

HOLDS: dict[str, str] = {
    "fork": "It comes from a fork.",
    "author": "Its author has no write access.",
    "pusher": "Someone without write access pushed this commit.",
    "pusher_unknown": "No webhook has said who pushed this commit.",
    "access_unknown": "The token may not ask who has write access.",
}


Outcome = Literal[
    "applied",
    "up_to_date",
    "working",
    "needs_approval",
    "needs_apply",
    "needs_plan",
    "failed",
    "ended",
]
OUTCOMES: dict[Outcome, str] = {
    "applied": "Applied",
    "up_to_date": "Nothing to apply",
    "working": "In progress",
    "needs_approval": "Waiting for approval",
    "needs_apply": "Waiting for someone to apply it",
    "needs_plan": "Not planned yet",
    "failed": "Failed",
    "ended": "The Capsule has ended",
}


class Pipeline(Wire):
    """A merge request's own, on GitLab."""

    id: int
    ref: str
    commit: str
    is_reachable: bool  # a fork's is not


class QueueEntry(Wire):
    """The commit that GitHub's merge queue would merge."""

    ref: GitRef
    commit: Commit


class PullRequestSetup(Closed):
    forge: ForgeKind = Field(description="Forgejo is `gitea`.")
    connection_id: Id = Field(description="A Git token that may comment and set statuses.")
    api_url: Annotated[str, Field(max_length=2048), Printable] | None = Field(
        None, description="Without it, the forge's usual address on the Source's host."
    )
    repository: Annotated[str, Field(max_length=512), Printable] | None = Field(
        None, description="Such as `team/infra`. Without it, the path of the Source's URL."
    )
    details: Flag = Field(False, description="Put the masked diff and errors in the comment.")
    trusted_bots: Annotated[list[Name], Field(max_length=20)] = Field(
        default_factory=list, description="Logins that count as having write access."
    )


class PullRequestSettings(Wire):
    forge: ForgeKind
    connection_id: str
    api_url: str
    repository: str
    account: str = Field(description="Whom the token belongs to.")
    status_name: str = Field(description="The name of the commit status.")
    details: bool = False
    trusted_bots: list[str] = Field(default_factory=list)


class SettingsEnvelope(Wire):
    settings: PullRequestSettings | None = Field(None, description="Absent while they are off.")


class SettingsMade(Wire):
    settings: PullRequestSettings


class PlannedCapsule(Wire):
    name: str
    run: Run
    on_planned_outputs: bool = Field(False, description="Of a producer in this pull request.")
    unknown_inputs: list[str] = Field(
        default_factory=list, description="Those Outputs that are known only after apply."
    )


class MergedCapsule(Wire):
    """How the merged change stands with one Capsule."""

    capsule_id: str
    name: str
    environment: str
    outcome: Outcome
    run: Run | None = None


class PullRequest(Wire):
    id: str
    workspace_id: str
    source_id: str
    number: int
    status: Status
    title: str | None = None
    url: str | None = None
    author: str | None = None
    base_ref: str | None = None
    head_commit: str | None = None
    hold: Hold | None = Field(None, description="Why this commit needs a go-ahead.")
    go_ahead_by: str | None = None
    is_behind: bool = Field(description="The base branch had commits that it lacks.")
    base_commit: str | None = Field(None, description="What it was merged with for the plans.")
    queue_commit: str | None = Field(None, description="The merge queue's, which is planned.")
    conflicts: list[str] = Field(default_factory=list, description="The first 100 files.")
    scan_errors: list[Diagnostic] = Field(
        default_factory=list, description="In modules that no Capsule deploys."
    )
    plans: list[PlannedCapsule]
    merge_commit: str | None = None
    applies: list[MergedCapsule] = Field(default_factory=list)
    error: str | None = Field(None, description="Why a Capsule could not be given a Run.")
    forge_error: str | None = Field(None, description="Why the last call to the forge failed.")
    retry_at: datetime | None = None
    created_at: datetime
    updated_at: datetime


class PullRequestEnvelope(Wire):
    pull_request: PullRequest


class PullRequestPage(Page):
    pull_requests: list[PullRequest]


class PullRequestNumber(Closed):
    number: Number


class GoAhead(Closed):
    commit: Commit = Field(description="The commit that you have read, in full.")
    base_ref: GitRef | None = Field(None, description="Refuse unless this is the base branch.")
