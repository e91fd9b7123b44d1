import base64
import hmac
import json
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple, Protocol

Profile = Literal["mailingcore", "fire", "standard", "svix"]
Reason = Literal["unsigned", "signature", "timestamp"]

_PROBLEMS: dict[Reason, str] = {
    "unsigned": "the request has no signature and timestamp",
    "signature": "the signature does not match any secret",
    "timestamp": "the timestamp is too far from now",
}

# Each ed25519 check reads the whole body, so a forged request gets few.
_MAX_SIGNATURES = 4


class Headers(Protocol):
    """A dictionary, or any framework's request headers."""

    def items(self) -> Iterable[tuple[str, str]]: ...


@dataclass(frozen=True)
class Webhook:
    """A request that has been verified."""

    profile: Profile
    id: str
    """The same on every attempt: dedupe on it, with tenant_id. It is empty for a fire template that has no id."""
    tenant_id: str
    """Set under mailingcore, where two tenants may give their events the same id."""
    type: str
    """The event's type, if the body has it. Under svix, the body is only the data."""
    signed_at: datetime
    payload: object
    """The body, parsed."""


class VerificationError(Exception):
    """The request is not a genuine webhook. Answer it with a 401."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return _PROBLEMS[self.reason]


class _Signed(NamedTuple):
    profile: Profile
    id: str  # only Standard Webhooks signs one
    timestamp: str
    signatures: list[str]


def verify(
    body: bytes | str, headers: Headers, secrets: str | Sequence[str], *, tolerance: float = 300, now: float | None = None
) -> Webhook:
    """Check a webhook of any profile, and raise VerificationError if it is not genuine.

    The body must be as it arrived, before any parsing. A secret may be an ed25519 public key, which starts with whpk_.
    """
    if not isinstance(body, bytes | bytearray | str):
        raise TypeError("body must be the request's bytes, not what a JSON parser made of them")
    keys = [secret.strip() for secret in ([secrets] if isinstance(secrets, str) else secrets or []) if secret and secret.strip()]
    if not keys:
        raise TypeError("secrets must have the endpoint's secret")
    header = defaultdict(str, {name.lower(): value for name, value in headers.items()})

    content = body.encode() if isinstance(body, str) else body
    signed = _read_headers(header)
    if not signed or not re.fullmatch("[0-9]{1,12}", signed.timestamp):
        raise VerificationError("unsigned")
    if not any(_matches(signed, secret, content) for secret in keys):
        raise VerificationError("signature")
    if not abs((time.time() if now is None else now) - int(signed.timestamp)) <= tolerance:
        raise VerificationError("timestamp")
    return _identify(signed, json.loads(content), header["x-mailingcore-delivery-id"])


def _read_headers(header: defaultdict[str, str]) -> _Signed | None:
    if header["x-mailingcore-signature"]:
        parts = [part.strip() for part in header["x-mailingcore-signature"].split(",")]
        return _Signed("mailingcore", "", next((part[2:] for part in reversed(parts) if part.startswith("t=")), ""), parts)
    if header["x-fire-signature"]:
        return _Signed("fire", "", header["x-fire-timestamp"], [header["x-fire-signature"], header["x-fire-signature-next"]])
    brand = "webhook" if header["webhook-signature"] else "svix"
    if not header[f"{brand}-id"] or not header[f"{brand}-signature"]:
        return None
    profile: Profile = "standard" if brand == "webhook" else "svix"
    return _Signed(profile, header[f"{brand}-id"], header[f"{brand}-timestamp"], header[f"{brand}-signature"].split())


def _matches(signed: _Signed, secret: str, body: bytes) -> bool:
    message = (f"{signed.id}.{signed.timestamp}." if signed.id else f"{signed.timestamp}.").encode(errors="replace") + body
    if "whpk_" in secret:  # never an HMAC secret: anyone could sign with it
        return bool(signed.id) and _matches_public_key(signed.signatures, _decode(secret.removeprefix("whpk_")), message)
    key = _decode(secret.removeprefix("whsec_")) if signed.id else secret.encode()
    mac = hmac.digest(key, message, "sha256")
    expected = "v1," + base64.b64encode(mac).decode() if signed.id else "v1=" + mac.hex()
    return bool(key) and any(one.isascii() and hmac.compare_digest(one, expected) for one in signed.signatures)


def _matches_public_key(signatures: list[str], key: bytes, message: bytes) -> bool:
    try:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    except ImportError as error:
        raise ImportError("to verify with a public key, install the package cryptography") from error
    for one in signatures[:_MAX_SIGNATURES]:
        if one.startswith("v1a,") and len(key) == 32:
            try:
                Ed25519PublicKey.from_public_bytes(key).verify(_decode(one[4:]), message)
            except InvalidSignature:
                continue
            return True
    return False


def _decode(text: str) -> bytes:
    """Give no bytes for what is not base64, of which a lenient decoder would make a short key."""
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        return b""


def _identify(signed: _Signed, payload: object, delivery_id: str) -> Webhook:
    """Trust a body's id only in a whole envelope. In a template's body, "id" may be an order's."""

    def text(*path: str) -> str:
        value = payload
        for name in path:
            value = value.get(name) if isinstance(value, dict) else None
        return value if isinstance(value, str) else ""

    webhook_id, tenant_id = signed.id or delivery_id, ""
    if signed.profile == "mailingcore" and all(map(text, ("id", "type", "createdAt", "tenantId"))):
        webhook_id, tenant_id = text("id"), text("tenantId")
    elif signed.profile == "fire" and text("_meta", "executionId"):
        webhook_id = text("event", "id") or text("_meta", "executionId")
    signed_at = datetime.fromtimestamp(int(signed.timestamp), UTC)
    event_type = "" if signed.profile == "svix" else text("type") or text("event", "type")
    return Webhook(signed.profile, webhook_id, tenant_id, event_type, signed_at, payload)
