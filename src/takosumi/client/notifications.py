from collections.abc import Iterator

from takosumi.client.transport import Transport, path, patiently, waiting
from takosumi.schemas import notifications as n


class NotificationRoutes(Transport):
    """Notifications"""

    def channels(self, workspace_id: str) -> list[n.Channel]:
        route = path("/workspaces/{}/notification-channels", workspace_id)
        return self._call(n.ChannelList, "GET", route).channels

    def create_channel(self, workspace_id: str, request: n.ChannelCreate) -> n.ChannelEnvelope:
        route = path("/workspaces/{}/notification-channels", workspace_id)
        return self._call(n.ChannelEnvelope, "POST", route, request)

    def update_channel(self, channel_id: str, patch: n.ChannelPatch) -> n.Channel:
        route = path("/notification-channels/{}", channel_id)
        return self._call(n.ChannelEnvelope, "PATCH", route, patch).channel

    def remove_channel(self, channel_id: str) -> None:
        self._do("DELETE", path("/notification-channels/{}", channel_id))

    def rotate_signing_secret(
        self, channel_id: str, request: n.SecretRotation | None = None
    ) -> n.ChannelEnvelope:
        route = path("/notification-channels/{}/signing-secret", channel_id)
        return self._call(n.ChannelEnvelope, "POST", route, request)

    def test_channel(self, channel_id: str) -> n.Notification:
        """Queues a message. `notification(id, wait=60)` tells what became of it."""
        route = path("/notification-channels/{}/test", channel_id)
        return self._call(n.NotificationEnvelope, "POST", route).notification

    def retry_notification(self, notification_id: str) -> n.Notification:
        route = path("/notifications/{}/retry", notification_id)
        return self._call(n.NotificationEnvelope, "POST", route).notification

    @patiently
    def notification(self, notification_id: str, *, wait: int = 0) -> n.Notification:
        """One delivery. It waits up to `wait` seconds while that is pending."""
        route = path("/notifications/{}", notification_id)
        return self._call(n.NotificationEnvelope, "GET", route, None, waiting(wait)).notification

    def notifications(
        self, workspace_id: str, *, channel_id: str | None = None
    ) -> Iterator[n.Notification]:
        """Newest first."""
        route = path("/workspaces/{}/notifications", workspace_id)
        for page in self._pages(n.NotificationPage, route, channelId=channel_id):
            yield from page.notifications
