"""GitHub, and Gitea and Forgejo, whose APIs copy its."""

from collections.abc import Iterator
from urllib.parse import quote

from pydantic import BaseModel

from takosumi.integrations.forges.common import (
    Comment,
    CommitStatus,
    Forge,
    Line,
    PullRequestInfo,
    Push,
    User,
    WebhookEvent,
    WebhookHeaders,
)
from takosumi.schemas.pull_requests import Commit, Number
from takosumi.schemas.sources import GitRef

_STATES = {"waiting": "pending", "running": "pending", "cancelled": "error"}
_BRINGS_COMMITS = ("opened", "reopened", "synchronize", "synchronized")


class _Repository(BaseModel):
    id: int
    full_name: str
    default_branch: str | None = None


class _Base(BaseModel):
    ref: GitRef
    repo: _Repository


class _Head(BaseModel):
    ref: Line
    sha: Commit
    repo: _Repository | None = None  # a fork can be deleted


class _PullRequest(BaseModel):
    number: Number
    state: str
    title: Line
    html_url: Line
    user: User | None = None
    base: _Base
    head: _Head


class _Event(BaseModel):
    action: str
    pull_request: _PullRequest
    sender: User
    after: Commit | None = None


class _Access(BaseModel):
    permission: str


class GitHub(Forge):
    webhook = WebhookHeaders(
        events=("x-github-event",),
        pull_request_event="pull_request",
        delivery_ids=("x-github-delivery",),
        signatures=("x-hub-signature-256",),
    )
    api_path = "/api/v3"
    head_ref = "refs/pull/{}/head"

    @staticmethod
    def parse_webhook(payload: bytes) -> WebhookEvent:
        event = _Event.model_validate_json(payload)
        pull = event.pull_request
        push = Push(commit=event.after or pull.head.sha, by=event.sender)
        is_push = event.action in _BRINGS_COMMITS
        return WebhookEvent(pull.base.repo.full_name, pull.number, push if is_push else None)

    @property
    def _home(self) -> str:
        return f"/repos/{quote(self.repository)}"

    def default_branch(self) -> str | None:
        return self.api.read(_Repository, self._home).default_branch

    def pull_request(self, number: int) -> PullRequestInfo:
        pull = self.api.read(_PullRequest, f"{self._home}/pulls/{number}")
        is_ours = pull.head.repo is not None and pull.head.repo.id == pull.base.repo.id
        return PullRequestInfo(
            is_open=pull.state == "open",
            title=pull.title,
            url=pull.html_url,
            author=pull.user,
            base_ref=pull.base.ref,
            default_branch=pull.base.repo.default_branch,
            head_commit=pull.head.sha,
            head_branch=pull.head.ref if is_ours else None,
        )

    def _has_write_access(self, user: User) -> bool:
        path = f"{self._home}/collaborators/{quote(user.login, safe='')}/permission"
        return self.api.read(_Access, path).permission in ("write", "admin", "owner")

    def set_status(self, status: CommitStatus) -> None:
        body = {
            "context": status.name,
            "state": _STATES.get(status.state, status.state),
            "description": status.description,
            "target_url": status.url,
        }
        self.api.call("POST", f"{self._home}/statuses/{status.commit}", body)

    def _comments(self, number: int) -> Iterator[Comment]:
        return self.api.pages(list[Comment], f"{self._home}/issues/{number}/comments")

    def _add_comment(self, number: int, body: str) -> Comment:
        path = f"{self._home}/issues/{number}/comments"
        return self.api.read(Comment, path, "POST", {"body": body})

    def _edit_comment(self, number: int, id: int, body: str) -> None:
        self.api.call("PATCH", f"{self._home}/issues/comments/{id}", {"body": body})


class Gitea(GitHub):
    webhook = WebhookHeaders(
        events=("x-gitea-event", "x-forgejo-event"),
        pull_request_event="pull_request",
        delivery_ids=("x-gitea-delivery", "x-forgejo-delivery"),
        signatures=("x-gitea-signature", "x-forgejo-signature"),
    )
    api_path = "/api/v1"
