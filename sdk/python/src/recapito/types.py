# Code generated from the OpenAPI file by make generate. DO NOT EDIT.
"""The requests and answers of Recapito's API, as dictionaries."""

from __future__ import annotations

from typing import Literal, NotRequired, TypeAlias, TypedDict


class Accepted(TypedDict):
    deliveries: list[DeliveryRef]
    id: str


class AcceptedBatch(TypedDict):
    events: list[Accepted]


class Ack(TypedDict):
    deliveryIds: list[str]
    """Up to 1,000."""


class Acked(TypedDict):
    acknowledged: list[str]
    """These have succeeded, now or before."""
    ignored: list[str]
    """These had timed out, were never polled, or are not this endpoint's."""


class Attempt(TypedDict):
    attempt: int
    durationMs: int
    errorCode: ErrorCode | None
    errorMessage: str | None
    finishedAt: str
    location: str | None
    """Where a 3xx answer pointed."""
    responseBody: str | None
    """Cut to 4 KiB of valid text."""
    responseCut: bool
    """The response was longer than responseBody."""
    startedAt: str
    statusCode: int | None
    url: str
    """With its {{secret.NAME}} not filled in. Empty for a poll."""


class Auth(TypedDict):
    clientAuth: NotRequired[Literal["basic", "basic_unescaped", "post"]]
    """oauth2_client_credentials: how the secret is sent. By default basic, and then post if that is refused."""
    clientId: NotRequired[str]
    """oauth2_client_credentials"""
    clientSecret: NotRequired[str]
    """oauth2_client_credentials"""
    header: NotRequired[str]
    """api_key"""
    params: NotRequired[dict[str, str]]
    """oauth2_client_credentials: extra form fields, such as audience."""
    password: NotRequired[str]
    """basic"""
    scope: NotRequired[str]
    """oauth2_client_credentials"""
    token: NotRequired[str]
    """bearer"""
    tokenUrl: NotRequired[str]
    """oauth2_client_credentials"""
    type: Literal["none", "bearer", "api_key", "basic", "oauth2_client_credentials"]
    username: NotRequired[str]
    """basic"""
    value: NotRequired[str]
    """api_key"""


class Backfill(TypedDict):
    dryRun: NotRequired[bool]
    """Only count them, before the endpoint's filter is applied."""
    since: str
    until: NotRequired[str]
    """By default, now."""


class Batch(TypedDict):
    events: list[NewEvent]


class Change(TypedDict):
    action: Literal["created", "edited", "deleted"]
    at: str
    fields: list[FieldChange]
    keyId: str | None
    """The tenant key or portal link that made it. Null for the admin key, and for Recapito itself."""
    keyName: str
    """That key's name; or admin, or recapito."""


class CircuitBreaker(TypedDict):
    failures: int
    probeEveryMs: int


class Delivery(TypedDict):
    attempt: int
    """Attempts made so far."""
    attempts: NotRequired[list[Attempt]]
    """Oldest first. Only when one delivery is read."""
    createdAt: str
    deliveredAt: str | None
    """The time of the last attempt, successful or not."""
    endpointDeleted: bool
    endpointId: str
    errorCode: ErrorCode | None
    errorMessage: str | None
    event: str
    """The event's type."""
    eventId: str
    id: str
    """The same on every attempt."""
    inFlight: bool
    """An attempt is under way. After a cancel, it may still succeed."""
    isTest: bool
    labels: dict[str, str]
    location: str | None
    """Where a 3xx answer pointed."""
    nextAttemptAt: str | None
    payload: object
    """The body that is sent; null once its event is erased."""
    profile: str
    """The endpoint's when the delivery was created."""
    replayOf: str | None
    replayedAs: str | None
    """The id of its latest replay."""
    replayedAt: str | None
    resolution: Resolution | None
    """Why it needs no attention."""
    responseBody: str | None
    """Cut to 4 KiB of valid text."""
    responseCut: bool
    """The response was longer than responseBody."""
    status: Status
    statusCode: int | None
    tenantId: str
    waitingFor: Wait | None
    """Why a due delivery has not gone."""


class DeliveryRef(TypedDict):
    endpointId: str
    id: str


class DryRun(TypedDict):
    matches: bool
    reason: NotRequired[str]
    """Why it does not match, or why its attempt would fail."""
    request: RequestPreview | None


class DryRunEvent(TypedDict):
    data: NotRequired[object]
    """Any JSON value up to 1 MiB. It reaches the receiver byte for byte."""
    deliverAt: NotRequired[str]
    """Send no earlier than this."""
    eventId: NotRequired[str]
    """A stored event, in place of type, data and labels."""
    id: NotRequired[str]
    """Your own id for the event. It also serves as the idempotency key."""
    idempotencyKey: NotRequired[str]
    """A repeat with this key gets the first answer."""
    labels: NotRequired[dict[str, str]]
    """Up to 20 strings to filter on."""
    orderingKey: NotRequired[str]
    """An ordered endpoint gets events with one key one at a time."""
    tenantId: NotRequired[str]
    """Required with X-Tenant-Id: *. Otherwise it must be the call's tenant."""
    type: NotRequired[str]
    """What happened, such as order.paid."""


class Endpoint(TypedDict):
    auth: Auth
    autoRecover: bool
    """When an outage ends, send again what it held back."""
    backlog: int
    """Unfinished deliveries."""
    bodyTemplate: object
    """A JSON value that replaces the envelope."""
    circuitBreaker: CircuitBreaker | None
    createdAt: str
    description: str
    disabledReason: str | None
    """Why Recapito switched it off."""
    events: list[str]
    """Types, or patterns such as email.*; by default ["*"]."""
    failingSince: str | None
    """Every attempt since then has failed."""
    filter: str | None
    """A CEL expression over event.type, labels and data."""
    filterErrors: int
    """Events for which the filter could not be evaluated."""
    headers: NotRequired[dict[str, str]]
    """Extra headers. Values may hold {{secret.NAME}}."""
    id: str
    isActive: bool
    """While false, new events pass it by and unfinished deliveries wait."""
    kind: Literal["http", "poll"]
    """A poll endpoint has no url: its receiver asks for its webhooks. Only at creation."""
    lastFilterError: str | None
    lastSuccessAt: str | None
    maxConcurrency: int
    """Attempts in flight over all workers; by default 100. For a poll endpoint, deliveries not yet acknowledged; by default 10,000."""
    method: Literal["POST", "PUT", "PATCH"]
    ordered: bool
    """Send deliveries with one orderingKey one at a time."""
    previousSecretExpiresAt: str | None
    """Until then, the secret before the last rotation signs too."""
    profile: Literal["mailingcore", "fire", "standard", "svix"]
    """The wire format and the default policy."""
    publicKey: str | None
    """What verifies its ed25519 signatures."""
    rateLimit: float | None
    """Attempts a second over all workers."""
    retryAuthFailures: bool
    """Also retry when a named secret is missing, or the token server refuses."""
    retryDelaysMs: list[int]
    """Up to 30 waits between attempts; [] is one attempt."""
    secret: NotRequired[str]
    """Only in the answer that creates the endpoint, or changes its signing to hmac. An ed25519 key is never shown."""
    signing: Literal["hmac", "ed25519"]
    """ed25519 needs the profile standard or svix."""
    state: State
    """failing: it is on, and its last attempt failed."""
    successRate: float | None
    """0 to 1, over the last 50 attempts; null before the first."""
    successStatuses: NotRequired[list[int]]
    """Statuses that succeed besides 2xx. Redirects are still not followed."""
    tenantId: str
    timeoutMs: int
    """100 to 60,000, for the whole attempt; by default the profile's."""
    tls: NotRequired[TLSSettings]
    updatedAt: str
    url: NotRequired[str]
    """Where its webhooks go; a poll endpoint has none. user:pass@ becomes Basic auth. Its path and query may hold {{secret.NAME}}."""
    warnings: NotRequired[list[str]]
    """Patterns that match no type of the catalogue. Not in lists."""


class EndpointPatch(TypedDict):
    auth: NotRequired[Auth | None]
    autoRecover: NotRequired[bool | None]
    """When an outage ends, send again what it held back."""
    bodyTemplate: NotRequired[object]
    """A JSON value that replaces the envelope."""
    circuitBreaker: NotRequired[CircuitBreaker | None]
    description: NotRequired[str | None]
    events: NotRequired[list[str] | None]
    """Types, or patterns such as email.*; by default ["*"]."""
    filter: NotRequired[str | None]
    """A CEL expression over event.type, labels and data."""
    headers: NotRequired[dict[str, str] | None]
    """Extra headers. Values may hold {{secret.NAME}}."""
    isActive: NotRequired[bool | None]
    """While false, new events pass it by and unfinished deliveries wait."""
    maxConcurrency: NotRequired[int | None]
    """Attempts in flight over all workers; by default 100. For a poll endpoint, deliveries not yet acknowledged; by default 10,000."""
    method: NotRequired[Literal["POST", "PUT", "PATCH"] | None]
    ordered: NotRequired[bool | None]
    """Send deliveries with one orderingKey one at a time."""
    profile: NotRequired[Literal["mailingcore", "fire", "standard", "svix"] | None]
    """The wire format and the default policy."""
    rateLimit: NotRequired[float | None]
    """Attempts a second over all workers."""
    retryAuthFailures: NotRequired[bool | None]
    """Also retry when a named secret is missing, or the token server refuses."""
    retryCount: NotRequired[int | None]
    """0 to 5, by default 2. Needs retryOnFailure."""
    retryDelaysMs: NotRequired[list[int] | None]
    """Up to 30 waits between attempts; [] is one attempt."""
    retryOnFailure: NotRequired[bool | None]
    """Shorthand for retryDelaysMs: false is [], true is the first retryCount of 1, 2, 4, 8, 8 s."""
    secret: NotRequired[str]
    """At least 24 characters, or for ed25519 a whsk_ key; generated by default."""
    signing: NotRequired[Literal["hmac", "ed25519"] | None]
    """ed25519 needs the profile standard or svix."""
    successStatuses: NotRequired[list[int] | None]
    """Statuses that succeed besides 2xx. Redirects are still not followed."""
    timeoutMs: NotRequired[int | None]
    """100 to 60,000, for the whole attempt; by default the profile's."""
    tls: NotRequired[TLSSettings | None]
    url: NotRequired[str]
    """Where its webhooks go; a poll endpoint has none. user:pass@ becomes Basic auth. Its path and query may hold {{secret.NAME}}."""


class Error(TypedDict):
    code: str
    message: str
    """Names the field at fault and the cure."""
    path: str
    statusCode: int
    timestamp: str


ErrorCode: TypeAlias = Literal["HTTP_STATUS", "TIMEOUT", "DNS", "NETWORK", "TLS", "AUTH_FAILED", "BLOCKED_URL", "EXPIRED", "INTERNAL"]


class Event(TypedDict):
    createdAt: str
    data: object
    """Any JSON value up to 1 MiB. It reaches the receiver byte for byte."""
    deliverAt: NotRequired[str]
    """Send no earlier than this."""
    deliveries: NotRequired[list[DeliveryRef]]
    """Only when one event is read."""
    erasedAt: str | None
    """Since then its data is null, and it has no labels."""
    id: str
    """Your own id for the event. It also serves as the idempotency key."""
    idempotencyKey: NotRequired[str]
    """A repeat with this key gets the first answer."""
    isTest: bool
    """It was sent to one endpoint, as a test."""
    labels: dict[str, str]
    """Up to 20 strings to filter on."""
    orderingKey: NotRequired[str]
    """An ordered endpoint gets events with one key one at a time."""
    recalledAt: str | None
    """Since then it is never sent again."""
    skipped: NotRequired[list[Skip]]
    """The endpoints that it passed by when it was published. Only when one event is read."""
    tenantId: str
    type: str
    """What happened, such as order.paid."""


class EventSelection(TypedDict):
    dryRun: NotRequired[bool]
    """Only count them."""
    label: NotRequired[list[str]]
    """Each is name:value, and all must match."""
    since: NotRequired[str]
    """Published at or after this."""
    type: NotRequired[str]
    until: NotRequired[str]
    """Published at or before this."""


class EventType(TypedDict):
    deprecated: bool
    description: str
    enforce: bool
    example: object
    name: str
    schema: object
    updatedAt: str


class EventTypeInput(TypedDict):
    deprecated: NotRequired[bool]
    """It is not offered for new endpoints."""
    description: str
    """What it means, for those who choose their events."""
    enforce: NotRequired[bool]
    """Refuse to publish data that does not fit the schema."""
    example: NotRequired[object]
    """Data that fits the schema. A test can send it."""
    schema: NotRequired[object]
    """A JSON Schema of its data, of up to 64 KiB. Nothing is fetched from elsewhere."""


FieldChange = TypedDict("FieldChange", {"field": str, "from": object, "to": object, })


class Health(TypedDict):
    reason: NotRequired[str]
    """Why due deliveries stand still, once they have for 10 seconds."""
    status: Literal["ok", "degraded", "stalled"]
    """degraded: events are accepted, but wait for Redis to return. stalled: events are accepted, but due deliveries stand still."""


class Job(TypedDict):
    count: int
    """Rows to work on. Exact once the job is completed."""
    createdAt: str
    done: int
    """Rows worked on so far."""
    id: str
    kind: JobKind
    """erase is that of a tenant."""
    status: JobStatus
    """unconfirmed is only for jobs made in the console."""


JobKind: TypeAlias = Literal["retry", "replay", "cancel", "dismiss", "recover", "run", "backfill", "recall", "erase_events", "erase"]


JobStatus: TypeAlias = Literal["unconfirmed", "running", "completed", "cancelled"]


class Key(TypedDict):
    createdAt: str
    endpointId: NotRequired[str]
    """Only for webhooks:poll."""
    expiresAt: str | None
    """Only a portal link expires."""
    id: str
    key: NotRequired[str]
    """Only in the answer that creates it."""
    name: str
    scopes: list[Scope]
    tenantId: str


NewEndpoint: TypeAlias = "NewHTTPEndpoint | NewPollEndpoint"


class NewEvent(TypedDict):
    data: object
    """Any JSON value up to 1 MiB. It reaches the receiver byte for byte."""
    deliverAt: NotRequired[str]
    """Send no earlier than this."""
    id: NotRequired[str]
    """Your own id for the event. It also serves as the idempotency key."""
    idempotencyKey: NotRequired[str]
    """A repeat with this key gets the first answer."""
    labels: NotRequired[dict[str, str]]
    """Up to 20 strings to filter on."""
    orderingKey: NotRequired[str]
    """An ordered endpoint gets events with one key one at a time."""
    tenantId: NotRequired[str]
    """Required with X-Tenant-Id: *. Otherwise it must be the call's tenant."""
    type: str
    """What happened, such as order.paid."""


class NewHTTPEndpoint(TypedDict):
    auth: NotRequired[Auth]
    autoRecover: NotRequired[bool]
    """When an outage ends, send again what it held back."""
    bodyTemplate: NotRequired[object]
    """A JSON value that replaces the envelope."""
    circuitBreaker: NotRequired[CircuitBreaker | None]
    description: NotRequired[str]
    events: NotRequired[list[str]]
    """Types, or patterns such as email.*; by default ["*"]."""
    filter: NotRequired[str | None]
    """A CEL expression over event.type, labels and data."""
    headers: NotRequired[dict[str, str]]
    """Extra headers. Values may hold {{secret.NAME}}."""
    id: NotRequired[str]
    """Only at creation, to keep an id from another sender."""
    isActive: NotRequired[bool]
    """While false, new events pass it by and unfinished deliveries wait."""
    kind: NotRequired[Literal["http"]]
    maxConcurrency: NotRequired[int]
    """Attempts in flight over all workers; by default 100. For a poll endpoint, deliveries not yet acknowledged; by default 10,000."""
    method: NotRequired[Literal["POST", "PUT", "PATCH"]]
    ordered: NotRequired[bool]
    """Send deliveries with one orderingKey one at a time."""
    profile: NotRequired[Literal["mailingcore", "fire", "standard", "svix"]]
    """The wire format and the default policy."""
    rateLimit: NotRequired[float | None]
    """Attempts a second over all workers."""
    retryAuthFailures: NotRequired[bool]
    """Also retry when a named secret is missing, or the token server refuses."""
    retryCount: NotRequired[int]
    """0 to 5, by default 2. Needs retryOnFailure."""
    retryDelaysMs: NotRequired[list[int]]
    """Up to 30 waits between attempts; [] is one attempt."""
    retryOnFailure: NotRequired[bool]
    """Shorthand for retryDelaysMs: false is [], true is the first retryCount of 1, 2, 4, 8, 8 s."""
    secret: NotRequired[str]
    """At least 24 characters, or for ed25519 a whsk_ key; generated by default."""
    signing: NotRequired[Literal["hmac", "ed25519"]]
    """ed25519 needs the profile standard or svix."""
    successStatuses: NotRequired[list[int]]
    """Statuses that succeed besides 2xx. Redirects are still not followed."""
    timeoutMs: NotRequired[int]
    """100 to 60,000, for the whole attempt; by default the profile's."""
    tls: NotRequired[TLSSettings]
    url: str
    """Where its webhooks go; a poll endpoint has none. user:pass@ becomes Basic auth. Its path and query may hold {{secret.NAME}}."""


class NewKey(TypedDict):
    endpointId: NotRequired[str]
    """The one endpoint that a webhooks:poll key is for."""
    key: NotRequired[str]
    """Imports a key that is already in use, of at least 24 characters."""
    name: str
    scopes: list[Scope]
    """Of events:publish, webhooks:read and webhooks:manage; or webhooks:poll alone. A platform key may also have event-types:manage and metrics:read."""


class NewPollEndpoint(TypedDict):
    autoRecover: NotRequired[bool]
    """When an outage ends, send again what it held back."""
    bodyTemplate: NotRequired[object]
    """A JSON value that replaces the envelope."""
    description: NotRequired[str]
    events: NotRequired[list[str]]
    """Types, or patterns such as email.*; by default ["*"]."""
    filter: NotRequired[str | None]
    """A CEL expression over event.type, labels and data."""
    headers: NotRequired[dict[str, str]]
    """Extra headers. Values may hold {{secret.NAME}}."""
    id: NotRequired[str]
    """Only at creation, to keep an id from another sender."""
    isActive: NotRequired[bool]
    """While false, new events pass it by and unfinished deliveries wait."""
    kind: Literal["poll"]
    """A poll endpoint has no url: its receiver asks for its webhooks. Only at creation."""
    maxConcurrency: NotRequired[int]
    """Attempts in flight over all workers; by default 100. For a poll endpoint, deliveries not yet acknowledged; by default 10,000."""
    ordered: NotRequired[bool]
    """Send deliveries with one orderingKey one at a time."""
    profile: NotRequired[Literal["mailingcore", "fire", "standard", "svix"]]
    """The wire format and the default policy."""
    retryAuthFailures: NotRequired[bool]
    """Also retry when a named secret is missing, or the token server refuses."""
    retryCount: NotRequired[int]
    """0 to 5, by default 2. Needs retryOnFailure."""
    retryDelaysMs: NotRequired[list[int]]
    """Up to 30 waits between attempts; [] is one attempt."""
    retryOnFailure: NotRequired[bool]
    """Shorthand for retryDelaysMs: false is [], true is the first retryCount of 1, 2, 4, 8, 8 s."""
    secret: NotRequired[str]
    """At least 24 characters, or for ed25519 a whsk_ key; generated by default."""
    signing: NotRequired[Literal["hmac", "ed25519"]]
    """ed25519 needs the profile standard or svix."""
    timeoutMs: NotRequired[int]
    """100 to 60,000, for the whole attempt; by default the profile's."""


class NewPortalLink(TypedDict):
    scopes: NotRequired[list[Scope]]
    """No more than the maker's. By default, its webhooks:read or webhooks:manage."""
    ttlSeconds: NotRequired[int]
    """An hour by default, and at most 30 days."""


class Poll(TypedDict):
    max: NotRequired[int]
    """1 to 1,000; by default 100. Take no more than you can handle within the endpoint's timeoutMs."""
    waitMs: NotRequired[int]
    """How long to wait if none is due, up to 60,000; by default not at all."""


class PollAnswer(TypedDict):
    data: list[Polled]


class Polled(TypedDict):
    body: str
    """The text that is signed."""
    deliveryId: str
    headers: dict[str, str]


class PortalLink(TypedDict):
    expiresAt: str
    id: str
    url: str


class Reach(TypedDict):
    deliveredTo: list[str]
    inFlightTo: list[str]
    tenantId: str


class Recall(TypedDict):
    cancelled: int
    """Unfinished deliveries that this call cancelled."""
    deliveredTo: list[str]
    """The endpoints that already got the event."""
    inFlightTo: list[str]
    """The endpoints with an attempt under way, which may still succeed."""
    tenants: NotRequired[list[Reach]]
    """Over all tenants: the same two lists for each tenant that has any."""


class Recovery(TypedDict):
    dryRun: NotRequired[bool]
    """Only count them."""
    since: NotRequired[str]
    """Only deliveries that last failed at or after this, such as a notice's failingSince."""


class RequestPreview(TypedDict):
    body: object
    headers: dict[str, str]
    method: str
    url: str


Resolution: TypeAlias = Literal["replayed", "dismissed", "recalled"]


class RotatedSecret(TypedDict):
    publicKey: NotRequired[str]
    secret: NotRequired[str]


class Rotation(TypedDict):
    overlapSeconds: NotRequired[int]
    """How long both secrets sign: a day by default, 0 for no overlap."""
    secret: NotRequired[str]
    """Generated by default."""


Scope: TypeAlias = Literal["events:publish", "webhooks:read", "webhooks:manage", "webhooks:poll", "event-types:manage", "metrics:read"]


class Secret(TypedDict):
    name: str
    updatedAt: str


class SecretValue(TypedDict):
    value: str


class Selection(TypedDict):
    dryRun: NotRequired[bool]
    """Only count them."""
    endpointId: NotRequired[str]
    errorCode: NotRequired[ErrorCode]
    """Of the last attempt."""
    event: NotRequired[str]
    """The event's type."""
    eventId: NotRequired[str]
    label: NotRequired[list[str]]
    """Each is name:value, and all must match."""
    since: NotRequired[str]
    """Created at or after this."""
    status: NotRequired[Status]
    """Without it, a replay takes only dead letters."""
    unresolved: NotRequired[bool]
    """Only the dead letters that still need someone."""
    until: NotRequired[str]
    """Created at or before this."""


class Skip(TypedDict):
    endpointDeleted: NotRequired[bool]
    """It has been deleted since."""
    endpointId: str
    reason: SkipReason


SkipReason: TypeAlias = Literal["type", "endpoint_off", "filter", "filter_error"]


State: TypeAlias = Literal["healthy", "failing", "off"]


Status: TypeAlias = Literal["pending", "retrying", "succeeded", "dead_letter", "cancelled"]


class TLSSettings(TypedDict):
    ca: NotRequired[str]
    """Authorities to trust besides the system's."""
    caExpiresAt: NotRequired[str]
    """Read-only. When the last of ca's certificates to expire does."""
    clientCert: NotRequired[str]
    """The client's certificate, and then any intermediate ones."""
    clientCertExpiresAt: NotRequired[str]
    """Read-only. When the first of clientCert's certificates to expire does."""
    clientKey: NotRequired[str]
    """Its private key, not encrypted. It reads back masked."""


class Tenant(TypedDict):
    createdAt: str
    endpoints: int
    id: str


class Test(TypedDict):
    type: NotRequired[str]
    """A type of the catalogue, whose example is sent. By default webhook.test."""


class Upload(TypedDict):
    digest: str
    """A hash of all of those."""
    firstLine: str
    """A hash of its first line."""
    id: str
    lastLine: str
    """A hash of its last line, until that is sent."""
    lines: int
    """How many lines were sent."""
    name: str
    """A hash of the file's name."""
    path: str
    """A hash of its whole path."""
    series: str
    """The same for every version of one file."""
    updatedAt: str


class UploadProgress(TypedDict):
    digest: str
    """A hash of all of those."""
    firstLine: str
    """A hash of its first line."""
    lastLine: str
    """A hash of its last line, until that is sent."""
    lines: int
    """How many lines were sent."""
    name: str
    """A hash of the file's name."""
    path: str
    """A hash of its whole path."""
    series: str
    """The same for every version of one file."""


Wait: TypeAlias = Literal["concurrency", "rate_limit", "ordering", "circuit", "endpoint_off", "throttled", "paused", "poll"]
