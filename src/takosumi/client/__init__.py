"""A typed client for the Takosumi API. Its models are in `takosumi.schemas`."""

from takosumi.client.api import Client
from takosumi.client.diff import Diff
from takosumi.client.failures import Failed, NeedsApproval
from takosumi.client.transport import ApiError, Unreachable
from takosumi.client.verification import InterfaceCaller, InvalidToken, verify_interface_token

__all__ = [
    "ApiError",
    "Client",
    "Diff",
    "Failed",
    "InterfaceCaller",
    "InvalidToken",
    "NeedsApproval",
    "Unreachable",
    "verify_interface_token",
]
