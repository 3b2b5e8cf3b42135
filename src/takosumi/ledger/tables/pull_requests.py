from datetime import datetime
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import ForeignKey, Index, UniqueConstraint, bindparam, text
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base.ids import now
from takosumi.base.tables import Changing, partial_index
from takosumi.ledger.tables.workspaces import Owned
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.pull_requests import ForgeKind, Hold, Pipeline, QueueEntry

FORGE_FAILED = text("forge_error IS NOT NULL")
# From checking to waiting, skipped or closed, or to preparing and then started.
PullRequestStage = Literal["checking", "waiting", "skipped", "closed", "preparing", "started"]


class Pusher(BaseModel):
    id: int
    login: str


class RecordedPush(BaseModel):
    """Who a webhook says pushed a commit."""

    commit: str
    by: Pusher
    heard_at: float


class PostedStatus(BaseModel):
    """The commit status that the forge was last given."""

    commit: str
    ref: str
    name: str
    state: Literal["waiting", "running", "success", "failure", "cancelled"]
    description: str
    url: str | None
    pipeline: Pipeline | None = None


class PendingPlan(BaseModel):
    """A Capsule whose producers are planned first."""

    capsule_id: str
    snapshot_id: str
    is_touched: bool  # if not, it is planned only if its inputs change
    producers: list[str]


class ForgeLinkRow(Owned, Changing):
    """A Source's pull requests are planned while it has one. Its id is the Source's."""

    __tablename__ = "forge_links"
    noun = "pull-request settings"

    forge: Mapped[ForgeKind] = mapped_column()
    api_url: Mapped[str] = mapped_column()
    repository: Mapped[str] = mapped_column()
    connection_id: Mapped[str] = mapped_column()
    by_operator: Mapped[bool] = mapped_column()  # an operator chose the address
    account: Mapped[str] = mapped_column()
    status_name: Mapped[str] = mapped_column()
    repository_id: Mapped[int | None] = mapped_column()  # format 1 has only the name
    is_renamed: Mapped[bool] = mapped_column(default=False)  # a webhook gave another name
    details: Mapped[bool] = mapped_column(default=False)
    trusted_bots: Mapped[list[str]] = mapped_column(default=list)
    # By a rate limit, or a write that got no answer.
    paused_until: Mapped[datetime | None] = mapped_column()


class PullRequestRow(Owned, Changing):
    """Lock it before any Capsule."""

    __tablename__ = "pull_requests"
    __table_args__ = (
        UniqueConstraint("source_id", "number"),
        Index(None, "workspace_id", "created_at", "id"),
        Index(None, "source_id", "followed_until"),
        partial_index(FORGE_FAILED, "updated_at"),
    )
    noun = "pull request"

    source_id: Mapped[str] = mapped_column(ForeignKey("sources.id"))
    number: Mapped[int] = mapped_column()
    stage: Mapped[PullRequestStage] = mapped_column(default="checking")
    # How often it was to be read from the forge, and how many of those times have been served.
    asked: Mapped[int] = mapped_column(default=0)
    answered: Mapped[int] = mapped_column(default=0)
    pushes: Mapped[list[RecordedPush]] = mapped_column(default=list)
    commanders: Mapped[list[Pusher]] = mapped_column(default=list)  # they wrote `takosumi plan`
    queue_entry: Mapped[QueueEntry | None] = mapped_column()

    title: Mapped[str | None] = mapped_column()
    url: Mapped[str | None] = mapped_column()
    author: Mapped[str | None] = mapped_column()
    base_ref: Mapped[str | None] = mapped_column()
    is_base_default: Mapped[bool] = mapped_column(default=False)
    head_commit: Mapped[str | None] = mapped_column()
    head_branch: Mapped[str | None] = mapped_column()  # None for a fork

    hold: Mapped[Hold | None] = mapped_column()
    go_ahead_by: Mapped[str | None] = mapped_column()  # for this commit and base branch only
    round: Mapped[int] = mapped_column(default=0)  # work begun in an earlier one is dropped
    failed_fetches: Mapped[int] = mapped_column(default=0)
    is_behind: Mapped[bool] = mapped_column(default=False)
    run_ids: Mapped[list[str]] = mapped_column(default=list)
    error: Mapped[str | None] = mapped_column()
    queue_commit: Mapped[str | None] = mapped_column()  # this round plans it in place of the head
    base_commit: Mapped[str | None] = mapped_column()
    conflicts: Mapped[list[str]] = mapped_column(default=list)
    scan_errors: Mapped[list[Diagnostic]] = mapped_column(default=list)
    pending: Mapped[list[PendingPlan]] = mapped_column(default=list)  # producers first

    merge_commit: Mapped[str | None] = mapped_column()
    merged_at: Mapped[datetime | None] = mapped_column()  # when we read of it
    followed: Mapped[list[str]] = mapped_column(
        default=list
    )  # the Capsules whose applies it tells of
    followed_until: Mapped[datetime | None] = mapped_column()

    comment_id: Mapped[int | None] = mapped_column()
    comment_digest: Mapped[str | None] = mapped_column()
    posted_status: Mapped[PostedStatus | None] = mapped_column()
    failed_calls: Mapped[int] = mapped_column(default=0)
    forge_error: Mapped[str | None] = mapped_column()
    retry_at: Mapped[datetime | None] = mapped_column()


# Open with plans, or merged and still followed: the forge is told when its Capsules change.
IS_REPORTING = (PullRequestRow.stage == "started") | (
    PullRequestRow.followed_until > bindparam("now", callable_=now)
)
