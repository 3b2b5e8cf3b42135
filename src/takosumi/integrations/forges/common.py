"""What every forge offers, in one vocabulary."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, AliasChoices, BaseModel, Field

from takosumi.integrations.forges.http import Api, ForgeError
from takosumi.schemas.pull_requests import Pipeline, QueueEntry

State = Literal["waiting", "running", "success", "failure", "cancelled"]
Line = Annotated[str, AfterValidator(lambda text: "".join(filter(str.isprintable, text))[:300])]


class User(BaseModel):
    id: int
    login: Line = Field(validation_alias=AliasChoices("login", "username"))


class Comment(BaseModel):
    id: Annotated[int, Field(ge=0, lt=2**63)]
    body: str | None = None
    user: User | None = Field(None, validation_alias=AliasChoices("user", "author"))


@dataclass(frozen=True)
class Push:
    commit: str
    by: User


@dataclass(frozen=True)
class Repository:
    id: int
    name: str
    default_branch: str | None = None


@dataclass(frozen=True)
class WebhookEvent:
    """What a webhook says. Only what no API tells is believed: who did it, and the queue."""

    repository: Repository
    number: int | None  # None if it asks nothing of us
    push: Push | None = None
    commander: User | None = None  # wrote the comment that asks for a plan
    queued: QueueEntry | None = None
    left_queue: bool = False


def asks_for_plan(comment: str | None) -> bool:
    return (comment or "").lower().split() == ["takosumi", "plan"]


@dataclass(frozen=True)
class PullRequestInfo:
    is_open: bool
    title: str
    url: str
    author: User | None  # None if the account was deleted
    base_ref: str
    default_branch: str | None  # None if it takes a call of its own
    head_commit: str
    head_branch: str | None  # None for a fork
    merge_commit: str | None


class CommitStatus(BaseModel):
    commit: str
    ref: str
    name: str
    state: State
    description: str
    url: str | None
    pipeline: Pipeline | None = None


@dataclass(frozen=True)
class WebhookHeaders:
    """In lower case."""

    events: tuple[str, ...]  # they name the event
    pull_request_events: tuple[str, ...]
    delivery_ids: tuple[str, ...]
    signatures: tuple[str, ...] = ()  # an HMAC-SHA256 of the body, in hex
    tokens: tuple[str, ...] = ()  # the secret itself


class Forge(ABC):
    webhook: ClassVar[WebhookHeaders]
    api_path: ClassVar[str]
    head_ref: ClassVar[str]  # where the base repository keeps a pull request's commit

    def __init__(self, api: Api, repository: str) -> None:
        self.api, self.repository = api, repository

    @staticmethod
    @abstractmethod
    def parse_webhook(payload: bytes) -> WebhookEvent:
        """Raises ValidationError."""

    @abstractmethod
    def read_repository(self, id: int | None = None) -> Repository:
        """By its id, if it may have been renamed."""

    def pipeline_of(self, number: int, commit: str) -> Pipeline | None:
        """The one that a status of this commit must join."""
        return None

    @abstractmethod
    def pull_request(self, number: int) -> PullRequestInfo: ...

    @abstractmethod
    def _has_write_access(self, user: User) -> bool: ...

    @abstractmethod
    def set_status(self, status: CommitStatus) -> None: ...

    @abstractmethod
    def _comments(self, number: int) -> Iterator[Comment]: ...

    @abstractmethod
    def _add_comment(self, number: int, body: str) -> Comment: ...

    @abstractmethod
    def _edit_comment(self, number: int, id: int, body: str) -> None: ...

    def account(self) -> User:
        return self.api.read(User, "/user")

    def may_write(self, user: User | None) -> bool | None:
        """None if the token may not ask."""
        try:
            return user is not None and self._has_write_access(user)
        except ForgeError as error:
            if error.status not in (403, 404):
                raise
            return None if error.status == 403 else False

    def upsert_comment(self, number: int, known: int | None, marker: str, text: str) -> int:
        """The comment's id. One is added only after a search: an earlier answer may be lost."""
        body = f"{marker}\n{text}"
        if known is not None:
            try:
                self._edit_comment(number, known, body)
            except ForgeError as error:
                if error.status != 404:
                    raise
            else:
                return known
        me = self.account()
        for comment in self._comments(number):
            # Anyone can write the marker.
            if (
                comment.user
                and comment.user.id == me.id
                and (comment.body or "").startswith(marker)
            ):
                self._edit_comment(number, comment.id, body)
                return comment.id
        return self._add_comment(number, body).id
