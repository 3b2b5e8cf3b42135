"""GitLab, where a pull request is a merge request and a comment is a note."""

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
from takosumi.integrations.forges.http import ForgeError
from takosumi.schemas.pull_requests import Commit, Number
from takosumi.schemas.sources import GitRef

_STATES = {"waiting": "pending", "failure": "failed", "cancelled": "canceled"}
_DEVELOPER = 30


class _Project(BaseModel):
    path_with_namespace: str
    default_branch: str | None = None


class _MergeRequest(BaseModel):
    state: str
    title: Line
    web_url: Line
    author: User | None = None
    sha: Commit
    source_branch: Line
    target_branch: GitRef
    source_project_id: int | None = None
    target_project_id: int


class _Commit(BaseModel):
    id: Commit


class _Attributes(BaseModel):
    iid: Number
    action: str | None = None
    oldrev: str | None = None  # only on an update that changes code
    last_commit: _Commit | None = None


class _Event(BaseModel):
    user: User
    project: _Project
    object_attributes: _Attributes


class _Member(BaseModel):
    access_level: int
    state: str


class GitLab(Forge):
    webhook = WebhookHeaders(
        events=("x-gitlab-event",),
        pull_request_event="Merge Request Hook",
        delivery_ids=("x-gitlab-event-uuid",),  # old versions send no `webhook-id`
        tokens=("x-gitlab-token",),
    )
    api_path = "/api/v4"
    head_ref = "refs/merge-requests/{}/head"

    @staticmethod
    def parse_webhook(payload: bytes) -> WebhookEvent:
        event = _Event.model_validate_json(payload)
        about, push = event.object_attributes, None
        if about.last_commit and (about.oldrev or about.action in ("open", "reopen")):
            push = Push(commit=about.last_commit.id, by=event.user)
        return WebhookEvent(event.project.path_with_namespace, about.iid, push)

    @property
    def _home(self) -> str:
        return f"/projects/{quote(self.repository, safe='')}"

    def default_branch(self) -> str | None:
        return self.api.read(_Project, self._home).default_branch

    def pull_request(self, number: int) -> PullRequestInfo:
        merge = self.api.read(_MergeRequest, f"{self._home}/merge_requests/{number}")
        is_ours = merge.source_project_id == merge.target_project_id
        return PullRequestInfo(
            is_open=merge.state in ("opened", "locked"),  # locked while a merge is tried
            title=merge.title,
            url=merge.web_url,
            author=merge.author,
            base_ref=merge.target_branch,
            default_branch=None,
            head_commit=merge.sha,
            head_branch=merge.source_branch if is_ours else None,
        )

    def _has_write_access(self, user: User) -> bool:
        member = self.api.read(_Member, f"{self._home}/members/all/{user.id}")
        return member.state == "active" and member.access_level >= _DEVELOPER

    def set_status(self, status: CommitStatus) -> None:
        body = {
            "name": status.name,
            "ref": status.ref,
            "state": _STATES.get(status.state, status.state),
            "description": status.description,
            "target_url": status.url,
        }
        try:
            self.api.call("POST", f"{self._home}/statuses/{status.commit}", body)
        except ForgeError as error:
            if error.status == 409:  # another status of this commit is being written
                raise ForgeError(str(error), is_transient=True) from None
            # It refuses to set an unfinished status to the state that it has.
            if error.status != 400 or b"Cannot transition status" not in error.body:
                raise

    def _notes(self, number: int) -> str:
        return f"{self._home}/merge_requests/{number}/notes"

    def _comments(self, number: int) -> Iterator[Comment]:
        return self.api.pages(list[Comment], self._notes(number), "sort=asc&")

    def _add_comment(self, number: int, body: str) -> Comment:
        return self.api.read(Comment, self._notes(number), "POST", {"body": body})

    def _edit_comment(self, number: int, id: int, body: str) -> None:
        self.api.call("PUT", f"{self._notes(number)}/{id}", {"body": body})
