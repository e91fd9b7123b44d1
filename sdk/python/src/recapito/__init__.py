"""Publish events to Recapito, and verify its webhooks."""

from . import types
from ._operations import Recapito
from ._transport import CallOptions, Page, RecapitoError, Rows
from ._verify import VerificationError, Webhook, verify

__all__ = ["CallOptions", "Page", "Recapito", "RecapitoError", "Rows", "VerificationError", "Webhook", "types", "verify"]
