from collections.abc import Iterator

from takosumi.client.transport import Transport, path
from takosumi.schemas import pull_requests as p

_SETTINGS = "/sources/{}/pull-request-settings"


class PullRequestRoutes(Transport):
    """Pull requests"""

    def pull_request_settings(self, source_id: str) -> p.PullRequestSettings | None:
        """None unless the Source's pull requests are planned."""
        return self._call(p.SettingsEnvelope, "GET", path(_SETTINGS, source_id)).settings

    def turn_on_pull_request_plans(
        self, source_id: str, setup: p.PullRequestSetup
    ) -> p.PullRequestSettings:
        """Has the Source's pull requests planned, or changes how."""
        return self._call(p.SettingsMade, "PUT", path(_SETTINGS, source_id), setup).settings

    def turn_off_pull_request_plans(self, source_id: str) -> None:
        """The Source's pull requests are no longer planned."""
        self._do("DELETE", path(_SETTINGS, source_id))

    def pull_requests(
        self, workspace_id: str, *, source_id: str | None = None, include_closed: bool = False
    ) -> Iterator[p.PullRequest]:
        route = path("/workspaces/{}/pull-requests", workspace_id)
        query = {"sourceId": source_id, "includeClosed": include_closed}
        for page in self._pages(p.PullRequestPage, route, **query):
            yield from page.pull_requests

    def pull_request(self, id: str) -> p.PullRequest:
        return self._call(p.PullRequestEnvelope, "GET", path("/pull-requests/{}", id)).pull_request

    def plan_pull_request(self, source_id: str, number: int) -> p.PullRequest:
        route, body = path("/sources/{}/pull-requests", source_id), {"number": number}
        return self._call(p.PullRequestEnvelope, "POST", route, body).pull_request

    def go_ahead(self, id: str, commit: str, *, base_ref: str | None = None) -> p.PullRequest:
        route = path("/pull-requests/{}/go-ahead", id)
        body = p.GoAhead(commit=commit, base_ref=base_ref)
        return self._call(p.PullRequestEnvelope, "POST", route, body).pull_request
