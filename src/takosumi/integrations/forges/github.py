"""GitHub, and Gitea and Forgejo, whose APIs copy its."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel

from takosumi.integrations.forges.common import (
    Comment,
    CommitStatus,
    Forge,
    Line,
    PullRequestInfo,
    Push,
    Repository,
    User,
    WebhookEvent,
    WebhookHeaders,
    asks_for_plan,
)
from takosumi.schemas.pull_requests import Commit, Number, QueueEntry
from takosumi.schemas.sources import GitRef

_STATES = {"waiting": "pending", "running": "pending", "cancelled": "error"}
_QUEUED = re.compile(r"refs/heads/gh-readonly-queue/.+/pr-([1-9]\d{0,8})-[0-9a-f]+")
_BRINGS_COMMITS = ("opened", "reopened", "synchronize", "synchronized")


class _Repository(BaseModel):
    id: int
    full_name: str
    default_branch: str | None = None

    def plain(self) -> Repository:
        return Repository(self.id, self.full_name, self.default_branch)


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
    merged: bool | None = None
    merge_commit_sha: str | None = None


class _Issue(BaseModel):
    number: Number
    pull_request: dict[str, Any] | None = None


class _Group(BaseModel):
    head_sha: Commit
    head_ref: GitRef


class _Event(BaseModel):
    action: str
    repository: _Repository
    pull_request: _PullRequest | None = None
    issue: _Issue | None = None
    comment: Comment | None = None
    merge_group: _Group | None = None
    sender: User
    after: Commit | None = None


class _Access(BaseModel):
    permission: str


class GitHub(Forge):
    webhook = WebhookHeaders(
        events=("x-github-event",),
        pull_request_events=("pull_request", "issue_comment", "merge_group"),
        delivery_ids=("x-github-delivery",),
        signatures=("x-hub-signature-256",),
    )
    api_path = "/api/v3"
    head_ref = "refs/pull/{}/head"

    @staticmethod
    def parse_webhook(payload: bytes) -> WebhookEvent:
        event = _Event.model_validate_json(payload)
        home, issue, group = event.repository.plain(), event.issue, event.merge_group
        if event.comment:
            is_asked = event.action == "created" and asks_for_plan(event.comment.body)
            number = issue.number if is_asked and issue and issue.pull_request is not None else None
            return WebhookEvent(home, number, commander=event.sender)
        if group and (named := _QUEUED.fullmatch(group.head_ref)):
            entry = QueueEntry(ref=group.head_ref, commit=group.head_sha)
            return WebhookEvent(
                home, int(named[1]), queued=entry, left_queue=event.action == "destroyed"
            )
        if (pull := event.pull_request) is None:
            return WebhookEvent(home, None)
        push = Push(commit=event.after or pull.head.sha, by=event.sender)
        return WebhookEvent(home, pull.number, push if event.action in _BRINGS_COMMITS else None)

    @property
    def _home(self) -> str:
        return f"/repos/{quote(self.repository)}"

    def read_repository(self, id: int | None = None) -> Repository:
        return self.api.read(_Repository, f"/repositories/{id}" if id else self._home).plain()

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
            merge_commit=pull.merge_commit_sha or pull.head.sha if pull.merged else None,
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
        pull_request_events=("pull_request", "issue_comment"),
        delivery_ids=("x-gitea-delivery", "x-forgejo-delivery"),
        signatures=("x-gitea-signature", "x-forgejo-signature"),
    )
    api_path = "/api/v1"
