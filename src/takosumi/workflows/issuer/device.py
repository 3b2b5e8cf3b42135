"""The device flow (RFC 8628). Only the CLI may use it, and it ends in an account session."""

from dataclasses import dataclass
from typing import Any

from authlib.oauth2.rfc6749 import UnauthorizedClientError
from authlib.oauth2.rfc8628 import (
    DeviceAuthorizationEndpoint,
    DeviceCodeGrant,
    DeviceCredentialMixin,
)

from takosumi.base.ids import now
from takosumi.ledger import accounts
from takosumi.ledger.oidc import clients, devices
from takosumi.ledger.tables.oidc import DeviceRow
from takosumi.workflows.issuer.server import Server


@dataclass
class _Device(DeviceCredentialMixin):
    row: DeviceRow

    def get_client_id(self) -> str:
        return clients.CLI

    def get_scope(self) -> None:
        return None

    def get_user_code(self) -> str:
        return self.row.id  # the code itself is not kept, and Authlib only hands this back

    def is_expired(self) -> bool:
        return self.row.expires_at <= now()


class DeviceAuthorization(DeviceAuthorizationEndpoint):
    EXPIRES_IN, INTERVAL = devices.LIFE.seconds, devices.POLL_INTERVAL.seconds
    server: Server

    def authenticate_client(self, request: Any) -> Any:
        client = super().authenticate_client(request)
        if client.id != clients.CLI:
            raise UnauthorizedClientError("The device flow is only for `takosumi login`.")
        self._address = request.address
        return client

    def get_verification_uri(self) -> str:
        return f"{self.server.s.public_url}/oauth/device"

    def save_device_credential(
        self, client_id: str, scope: str | None, data: dict[str, Any]
    ) -> None:
        devices.start(self.server.db, data["device_code"], data["user_code"], self._address)


class DeviceGrant(DeviceCodeGrant):
    server: Server

    def query_device_credential(self, device_code: str) -> _Device | None:
        row = devices.lock(self.server.db, device_code)
        return _Device(row) if row else None

    def query_user_grant(self, user_code: str) -> tuple[str | None, bool] | None:
        row = self.server.db.get(DeviceRow, user_code)
        return None if row.approved is None else (row.account_id, row.approved)

    def should_slow_down(self, credential: _Device) -> bool:
        return not devices.admit_poll(self.server.db, credential.row)

    def delete_device_credential(self, credential: _Device) -> None:
        devices.delete(self.server.db, credential.row)

    def generate_token(self, user: Any = None, *_: Any, **__: Any) -> dict[str, Any]:
        address = self.request.credential.row.address
        return {
            "access_token": accounts.start_session(self.server.db, user, "device", address=address),
            "token_type": "Bearer",
            "expires_in": int(accounts.SESSION_LIFE.total_seconds()),
        }
