"""A typed client for the Takosumi API. Its models are in `takosumi.schemas`."""

from takosumi.client.api import Client
from takosumi.client.diff import Diff
from takosumi.client.failures import Failed, NeedsApproval
from takosumi.client.transport import ApiError, Unreachable

__all__ = ["ApiError", "Client", "Diff", "Failed", "NeedsApproval", "Unreachable"]
