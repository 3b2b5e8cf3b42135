from typing import Annotated

from fastapi import Path, Query
from fastapi.concurrency import run_in_threadpool

from takosumi.ledger import notifications
from takosumi.ledger.notifications import log
from takosumi.schemas import notifications as wire
from takosumi.web.api.parameters import WorkspaceId
from takosumi.web.long_poll import Prefer, wait_for
from takosumi.web.routing import Call, Paged, router
from takosumi.workflows.notifications import channels

routes = router("notifications")
ChannelId = Annotated[str, Path(alias="channelId")]
NotificationId = Annotated[str, Path(alias="notificationId")]


@routes.get("/workspaces/{workspaceId}/notification-channels")
def list_channels(call: Call, id: WorkspaceId) -> wire.ChannelList:
    """Where the Workspace's notifications go, without the secret addresses."""
    return call.read(notifications.list_channels, id)


@routes.post("/workspaces/{workspaceId}/notification-channels", status_code=201)
def create_channel(call: Call, id: WorkspaceId, body: wire.ChannelCreate) -> wire.ChannelEnvelope:
    """Adds a destination. A webhook's signing secret is in this answer only."""
    return channels.create(call.s, call.caller, id, body)


@routes.patch("/notification-channels/{channelId}")
def update_channel(call: Call, id: ChannelId, body: wire.ChannelPatch) -> wire.ChannelEnvelope:
    """Changes its name, address or events, or turns it on or off."""
    return wire.ChannelEnvelope(channel=channels.update(call.s, call.caller, id, body))


@routes.delete("/notification-channels/{channelId}", status_code=204)
def remove_channel(call: Call, id: ChannelId) -> None:
    """Nothing more is sent to it."""
    call.write(notifications.remove, id)


@routes.post("/notification-channels/{channelId}/signing-secret")
def rotate_signing_secret(
    call: Call, id: ChannelId, body: wire.SecretRotation | None = None
) -> wire.ChannelEnvelope:
    """Makes a new secret for signing a webhook's calls, and shows it once."""
    return call.write(notifications.rotate_secret, call.s.vault, id, body or wire.SecretRotation())


@routes.post("/notification-channels/{channelId}/test", status_code=202)
def test_channel(call: Call, id: ChannelId) -> wire.NotificationEnvelope:
    """Queues a message that is tried once."""
    return wire.NotificationEnvelope(notification=call.write(channels.send_test, call.s, id))


@routes.get("/workspaces/{workspaceId}/notifications")
def list_notifications(
    call: Call,
    id: WorkspaceId,
    window: Paged,
    channel_id: Annotated[str | None, Query(alias="channelId")] = None,
) -> wire.NotificationPage:
    """The delivery log of the last 30 days, newest first."""
    return call.read(log.list_notifications, id, window, channel_id)


@routes.get("/notifications/{notificationId}")
async def get_notification(
    call: Call, id: NotificationId, prefer: Prefer = None
) -> wire.NotificationEnvelope:
    """One delivery. `Prefer: wait=N` holds the answer while it is pending."""

    def look() -> wire.Notification:
        return call.read(log.get, id)

    pubsub, first = call.s.database.pubsub, await run_in_threadpool(look)
    found = await wait_for(
        pubsub, first.workspace_id, prefer, first, look, lambda n: not n.is_pending
    )
    return wire.NotificationEnvelope(notification=found)


@routes.post("/notifications/{notificationId}/retry", status_code=202)
def retry_notification(call: Call, id: NotificationId) -> wire.NotificationEnvelope:
    """Sends one that failed or was dropped again, under the same id."""
    return wire.NotificationEnvelope(notification=call.write(channels.retry, call.s, id))
