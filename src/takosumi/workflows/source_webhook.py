"""What a call to a Source's webhook sets going, once it has shown the Source's secret."""

from takosumi.schemas.sources import WebhookDelivery
from takosumi.workflows.pull_requests import requests
from takosumi.workflows.services import Services
from takosumi.workflows.updates import observe


def receive(s: Services, source_id: str, delivery_id: str | None, event: bytes) -> WebhookDelivery:
    """`event` is empty unless it is about a pull request. Any other call may mean new commits."""
    with s.database.write() as db:
        taken = requests.handle_webhook(db, s, source_id, delivery_id, event) if event else None
        return taken or observe.deliver(db, s, source_id, delivery_id)
