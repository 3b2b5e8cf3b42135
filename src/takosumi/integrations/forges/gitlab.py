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
    Repository,
    User,
    WebhookEvent,
    WebhookHeaders,
    asks_for_plan,
)
from takosumi.integrations.forges.http import ForgeError
from takosumi.schemas.pull_requests import Commit, Number, Pipeline
from takosumi.schemas.sources import GitRef

_STATES = {"waiting": "pending", "failure": "failed", "cancelled": "canceled"}
_DEVELOPER = 30


class _Project(BaseModel):
    id: int
    path_with_namespace: str
    default_branch: str | None = None

    def plain(self) -> Repository:
        return Repository(self.id, self.path_with_namespace, self.default_branch)


class _Pipeline(BaseModel):
    id: int
    sha: Commit
    ref: Line
    project_id: int | None = None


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
    head_pipeline: _Pipeline | None = None
    merge_commit_sha: Commit | None = None
    squash_commit_sha: Commit | None = None


class _Commit(BaseModel):
    id: Commit
    parent_ids: list[str] = []


class _Attributes(BaseModel):
    iid: Number | None = None
    note: str | None = None
    action: str | None = None
    oldrev: str | None = None  # only on an update that changes code
    last_commit: _Commit | None = None


class _Event(BaseModel):
    user: User
    project: _Project
    object_attributes: _Attributes
    merge_request: _Attributes | None = None  # of a note


class _Member(BaseModel):
    access_level: int
    state: str


class GitLab(Forge):
    webhook = WebhookHeaders(
        events=("x-gitlab-event",),
        pull_request_events=("Merge Request Hook", "Note Hook"),
        delivery_ids=("x-gitlab-event-uuid",),  # old versions send no `webhook-id`
        tokens=("x-gitlab-token",),
    )
    api_path = "/api/v4"
    head_ref = "refs/merge-requests/{}/head"

    @staticmethod
    def parse_webhook(payload: bytes) -> WebhookEvent:
        event = _Event.model_validate_json(payload)
        about, push = event.object_attributes, None
        if about.note is not None:
            is_asked = about.action in (None, "create") and asks_for_plan(about.note)
            number = event.merge_request.iid if is_asked and event.merge_request else None
            return WebhookEvent(event.project.plain(), number, commander=event.user)
        if about.last_commit and (about.oldrev or about.action in ("open", "reopen")):
            push = Push(commit=about.last_commit.id, by=event.user)
        return WebhookEvent(event.project.plain(), about.iid, push)

    @property
    def _home(self) -> str:
        return f"/projects/{quote(self.repository, safe='')}"

    def read_repository(self, id: int | None = None) -> Repository:
        return self.api.read(_Project, f"/projects/{id}" if id else self._home).plain()

    def pipeline_of(self, number: int, commit: str) -> Pipeline | None:
        """A status elsewhere makes a newer pipeline, which would replace one that has failed."""
        merge = self.api.read(_MergeRequest, f"{self._home}/merge_requests/{number}")
        if (head := merge.head_pipeline) is None:
            return None
        is_ours = head.project_id in (None, merge.target_project_id)
        if is_ours and head.sha != commit:  # of the merged result, or of an earlier commit
            tested = self.api.read(_Commit, f"{self._home}/repository/commits/{head.sha}")
            if head.ref == merge.source_branch or commit not in tested.parent_ids[1:]:
                return None
        return Pipeline(id=head.id, ref=head.ref, commit=head.sha, is_reachable=is_ours)

    def pull_request(self, number: int) -> PullRequestInfo:
        merge = self.api.read(_MergeRequest, f"{self._home}/merge_requests/{number}")
        merged_as = merge.merge_commit_sha or merge.squash_commit_sha or merge.sha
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
            merge_commit=merged_as if merge.state == "merged" else None,
        )

    def _has_write_access(self, user: User) -> bool:
        member = self.api.read(_Member, f"{self._home}/members/all/{user.id}")
        return member.state == "active" and member.access_level >= _DEVELOPER

    def set_status(self, status: CommitStatus) -> None:
        if (pipeline := status.pipeline) and not pipeline.is_reachable:
            return
        commit = pipeline.commit if pipeline else status.commit
        body = {
            "name": status.name,
            "ref": pipeline.ref if pipeline else status.ref,
            "pipeline_id": pipeline.id if pipeline else None,
            "state": _STATES.get(status.state, status.state),
            "description": status.description,
            "target_url": status.url,
        }
        try:
            self.api.call("POST", f"{self._home}/statuses/{commit}", body)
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
