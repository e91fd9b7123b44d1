// Code generated from the OpenAPI file by make generate. DO NOT EDIT.

export interface Accepted {
  deliveries: DeliveryRef[];
  id: string;
}

export interface AcceptedBatch {
  events: Accepted[];
}

export interface Ack {
  /** Up to 1,000. */
  deliveryIds: string[];
}

export interface Acked {
  /** These have succeeded, now or before. */
  acknowledged: string[];
  /** These had timed out, were never polled, or are not this endpoint's. */
  ignored: string[];
}

export interface Attempt {
  attempt: number;
  durationMs: number;
  errorCode: ErrorCode | null;
  errorMessage: string | null;
  finishedAt: string;
  /** Where a 3xx answer pointed. */
  location: string | null;
  /** Cut to 4 KiB of valid text. */
  responseBody: string | null;
  /** The response was longer than responseBody. */
  responseCut: boolean;
  startedAt: string;
  statusCode: number | null;
  /** With its {{secret.NAME}} not filled in. Empty for a poll. */
  url: string;
}

export interface Auth {
  /** oauth2_client_credentials: how the secret is sent. By default basic, and then post if that is refused. */
  clientAuth?: "basic" | "basic_unescaped" | "post";
  /** oauth2_client_credentials */
  clientId?: string;
  /** oauth2_client_credentials */
  clientSecret?: string;
  /** api_key */
  header?: string;
  /** oauth2_client_credentials: extra form fields, such as audience. */
  params?: Record<string, string>;
  /** basic */
  password?: string;
  /** oauth2_client_credentials */
  scope?: string;
  /** bearer */
  token?: string;
  /** oauth2_client_credentials */
  tokenUrl?: string;
  type: "none" | "bearer" | "api_key" | "basic" | "oauth2_client_credentials";
  /** basic */
  username?: string;
  /** api_key */
  value?: string;
}

export interface Backfill {
  /** Only count them, before the endpoint's filter is applied. */
  dryRun?: boolean;
  since: string;
  /** By default, now. */
  until?: string;
}

export interface Batch {
  events: NewEvent[];
}

export interface Change {
  action: "created" | "edited" | "deleted";
  at: string;
  fields: FieldChange[];
  /** The tenant key or portal link that made it. Null for the admin key, and for Recapito itself. */
  keyId: string | null;
  /** That key's name; or admin, or recapito. */
  keyName: string;
}

export interface CircuitBreaker {
  failures: number;
  probeEveryMs: number;
}

export interface Delivery {
  /** Attempts made so far. */
  attempt: number;
  /** Oldest first. Only when one delivery is read. */
  attempts?: Attempt[];
  createdAt: string;
  /** The time of the last attempt, successful or not. */
  deliveredAt: string | null;
  endpointDeleted: boolean;
  endpointId: string;
  errorCode: ErrorCode | null;
  errorMessage: string | null;
  /** The event's type. */
  event: string;
  eventId: string;
  /** The same on every attempt. */
  id: string;
  /** An attempt is under way. After a cancel, it may still succeed. */
  inFlight: boolean;
  isTest: boolean;
  labels: Record<string, string>;
  /** Where a 3xx answer pointed. */
  location: string | null;
  nextAttemptAt: string | null;
  /** The body that is sent; null once its event is erased. */
  payload: unknown;
  /** The endpoint's when the delivery was created. */
  profile: string;
  replayOf: string | null;
  /** The id of its latest replay. */
  replayedAs: string | null;
  replayedAt: string | null;
  /** Why it needs no attention. */
  resolution: Resolution | null;
  /** Cut to 4 KiB of valid text. */
  responseBody: string | null;
  /** The response was longer than responseBody. */
  responseCut: boolean;
  status: Status;
  statusCode: number | null;
  tenantId: string;
  /** Why a due delivery has not gone. */
  waitingFor: Wait | null;
}

export interface DeliveryRef {
  endpointId: string;
  id: string;
}

export interface DryRun {
  matches: boolean;
  /** Why it does not match, or why its attempt would fail. */
  reason?: string;
  request: RequestPreview | null;
}

export interface DryRunEvent {
  /** Any JSON value up to 1 MiB. It reaches the receiver byte for byte. */
  data?: unknown;
  /** Send no earlier than this. */
  deliverAt?: string;
  /** A stored event, in place of type, data and labels. */
  eventId?: string;
  /** Your own id for the event. It also serves as the idempotency key. */
  id?: string;
  /** A repeat with this key gets the first answer. */
  idempotencyKey?: string;
  /** Up to 20 strings to filter on. */
  labels?: Record<string, string>;
  /** An ordered endpoint gets events with one key one at a time. */
  orderingKey?: string;
  /** Required with X-Tenant-Id: *. Otherwise it must be the call's tenant. */
  tenantId?: string;
  /** What happened, such as order.paid. */
  type?: string;
}

export interface Endpoint {
  auth: Auth;
  /** When an outage ends, send again what it held back. */
  autoRecover: boolean;
  /** Unfinished deliveries. */
  backlog: number;
  /** A JSON value that replaces the envelope. */
  bodyTemplate: unknown;
  circuitBreaker: CircuitBreaker | null;
  createdAt: string;
  description: string;
  /** Why Recapito switched it off. */
  disabledReason: string | null;
  /** Types, or patterns such as email.*; by default ["*"]. */
  events: string[];
  /** Every attempt since then has failed. */
  failingSince: string | null;
  /** A CEL expression over event.type, labels and data. */
  filter: string | null;
  /** Events for which the filter could not be evaluated. */
  filterErrors: number;
  /** Extra headers. Values may hold {{secret.NAME}}. */
  headers?: Record<string, string>;
  id: string;
  /** While false, new events pass it by and unfinished deliveries wait. */
  isActive: boolean;
  /** A poll endpoint has no url: its receiver asks for its webhooks. Only at creation. */
  kind: "http" | "poll";
  lastFilterError: string | null;
  lastSuccessAt: string | null;
  /** Attempts in flight over all workers; by default 100. For a poll endpoint, deliveries not yet acknowledged; by default 10,000. */
  maxConcurrency: number;
  method: "POST" | "PUT" | "PATCH";
  /** Send deliveries with one orderingKey one at a time. */
  ordered: boolean;
  /** Until then, the secret before the last rotation signs too. */
  previousSecretExpiresAt: string | null;
  /** The wire format and the default policy. */
  profile: "mailingcore" | "fire" | "standard" | "svix";
  /** What verifies its ed25519 signatures. */
  publicKey: string | null;
  /** Attempts a second over all workers. */
  rateLimit: number | null;
  /** Also retry when a named secret is missing, or the token server refuses. */
  retryAuthFailures: boolean;
  /** Up to 30 waits between attempts; [] is one attempt. */
  retryDelaysMs: number[];
  /** Only in the answer that creates the endpoint, or changes its signing to hmac. An ed25519 key is never shown. */
  secret?: string;
  /** ed25519 needs the profile standard or svix. */
  signing: "hmac" | "ed25519";
  /** failing: it is on, and its last attempt failed. */
  state: State;
  /** 0 to 1, over the last 50 attempts; null before the first. */
  successRate: number | null;
  /** Statuses that succeed besides 2xx. Redirects are still not followed. */
  successStatuses?: number[];
  tenantId: string;
  /** 100 to 60,000, for the whole attempt; by default the profile's. */
  timeoutMs: number;
  tls?: TLSSettings;
  updatedAt: string;
  /** Where its webhooks go; a poll endpoint has none. user:pass@ becomes Basic auth. Its path and query may hold {{secret.NAME}}. */
  url?: string;
  /** Patterns that match no type of the catalogue. Not in lists. */
  warnings?: string[];
}

export interface EndpointPatch {
  auth?: Auth | null;
  /** When an outage ends, send again what it held back. */
  autoRecover?: boolean | null;
  /** A JSON value that replaces the envelope. */
  bodyTemplate?: unknown;
  circuitBreaker?: CircuitBreaker | null;
  description?: string | null;
  /** Types, or patterns such as email.*; by default ["*"]. */
  events?: string[] | null;
  /** A CEL expression over event.type, labels and data. */
  filter?: string | null;
  /** Extra headers. Values may hold {{secret.NAME}}. */
  headers?: Record<string, string> | null;
  /** While false, new events pass it by and unfinished deliveries wait. */
  isActive?: boolean | null;
  /** Attempts in flight over all workers; by default 100. For a poll endpoint, deliveries not yet acknowledged; by default 10,000. */
  maxConcurrency?: number | null;
  method?: "POST" | "PUT" | "PATCH" | null;
  /** Send deliveries with one orderingKey one at a time. */
  ordered?: boolean | null;
  /** The wire format and the default policy. */
  profile?: "mailingcore" | "fire" | "standard" | "svix" | null;
  /** Attempts a second over all workers. */
  rateLimit?: number | null;
  /** Also retry when a named secret is missing, or the token server refuses. */
  retryAuthFailures?: boolean | null;
  /** 0 to 5, by default 2. Needs retryOnFailure. */
  retryCount?: number | null;
  /** Up to 30 waits between attempts; [] is one attempt. */
  retryDelaysMs?: number[] | null;
  /** Shorthand for retryDelaysMs: false is [], true is the first retryCount of 1, 2, 4, 8, 8 s. */
  retryOnFailure?: boolean | null;
  /** At least 24 characters, or for ed25519 a whsk_ key; generated by default. */
  secret?: string;
  /** ed25519 needs the profile standard or svix. */
  signing?: "hmac" | "ed25519" | null;
  /** Statuses that succeed besides 2xx. Redirects are still not followed. */
  successStatuses?: number[] | null;
  /** 100 to 60,000, for the whole attempt; by default the profile's. */
  timeoutMs?: number | null;
  tls?: TLSSettings | null;
  /** Where its webhooks go; a poll endpoint has none. user:pass@ becomes Basic auth. Its path and query may hold {{secret.NAME}}. */
  url?: string;
}

export interface Error {
  code: string;
  /** Names the field at fault and the cure. */
  message: string;
  path: string;
  statusCode: number;
  timestamp: string;
}

export type ErrorCode = "HTTP_STATUS" | "TIMEOUT" | "DNS" | "NETWORK" | "TLS" | "AUTH_FAILED" | "BLOCKED_URL" | "EXPIRED" | "INTERNAL";

export interface Event {
  createdAt: string;
  /** Any JSON value up to 1 MiB. It reaches the receiver byte for byte. */
  data: unknown;
  /** Send no earlier than this. */
  deliverAt?: string;
  /** Only when one event is read. */
  deliveries?: DeliveryRef[];
  /** Since then its data is null, and it has no labels. */
  erasedAt: string | null;
  /** Your own id for the event. It also serves as the idempotency key. */
  id: string;
  /** A repeat with this key gets the first answer. */
  idempotencyKey?: string;
  /** It was sent to one endpoint, as a test. */
  isTest: boolean;
  /** Up to 20 strings to filter on. */
  labels: Record<string, string>;
  /** An ordered endpoint gets events with one key one at a time. */
  orderingKey?: string;
  /** Since then it is never sent again. */
  recalledAt: string | null;
  /** The endpoints that it passed by when it was published. Only when one event is read. */
  skipped?: Skip[];
  tenantId: string;
  /** What happened, such as order.paid. */
  type: string;
}

export interface EventSelection {
  /** Only count them. */
  dryRun?: boolean;
  /** Each is name:value, and all must match. */
  label?: string[];
  /** Published at or after this. */
  since?: string;
  type?: string;
  /** Published at or before this. */
  until?: string;
}

export interface EventType {
  deprecated: boolean;
  description: string;
  enforce: boolean;
  example: unknown;
  name: string;
  schema: unknown;
  updatedAt: string;
}

export interface EventTypeInput {
  /** It is not offered for new endpoints. */
  deprecated?: boolean;
  /** What it means, for those who choose their events. */
  description: string;
  /** Refuse to publish data that does not fit the schema. */
  enforce?: boolean;
  /** Data that fits the schema. A test can send it. */
  example?: unknown;
  /** A JSON Schema of its data, of up to 64 KiB. Nothing is fetched from elsewhere. */
  schema?: unknown;
}

export interface FieldChange {
  field: string;
  from: unknown;
  to: unknown;
}

export interface Health {
  /** Why due deliveries stand still, once they have for 10 seconds. */
  reason?: string;
  /** degraded: events are accepted, but wait for Redis to return. stalled: events are accepted, but due deliveries stand still. */
  status: "ok" | "degraded" | "stalled";
}

export interface Job {
  /** Rows to work on. Exact once the job is completed. */
  count: number;
  createdAt: string;
  /** Rows worked on so far. */
  done: number;
  id: string;
  /** erase is that of a tenant. */
  kind: JobKind;
  /** unconfirmed is only for jobs made in the console. */
  status: JobStatus;
}

export type JobKind = "retry" | "replay" | "cancel" | "dismiss" | "recover" | "run" | "backfill" | "recall" | "erase_events" | "erase";

export type JobStatus = "unconfirmed" | "running" | "completed" | "cancelled";

export interface Key {
  createdAt: string;
  /** Only for webhooks:poll. */
  endpointId?: string;
  /** Only a portal link expires. */
  expiresAt: string | null;
  id: string;
  /** Only in the answer that creates it. */
  key?: string;
  name: string;
  scopes: Scope[];
  tenantId: string;
}

export type NewEndpoint = NewHTTPEndpoint | NewPollEndpoint;

export interface NewEvent {
  /** Any JSON value up to 1 MiB. It reaches the receiver byte for byte. */
  data: unknown;
  /** Send no earlier than this. */
  deliverAt?: string;
  /** Your own id for the event. It also serves as the idempotency key. */
  id?: string;
  /** A repeat with this key gets the first answer. */
  idempotencyKey?: string;
  /** Up to 20 strings to filter on. */
  labels?: Record<string, string>;
  /** An ordered endpoint gets events with one key one at a time. */
  orderingKey?: string;
  /** Required with X-Tenant-Id: *. Otherwise it must be the call's tenant. */
  tenantId?: string;
  /** What happened, such as order.paid. */
  type: string;
}

export interface NewHTTPEndpoint {
  auth?: Auth;
  /** When an outage ends, send again what it held back. */
  autoRecover?: boolean;
  /** A JSON value that replaces the envelope. */
  bodyTemplate?: unknown;
  circuitBreaker?: CircuitBreaker | null;
  description?: string;
  /** Types, or patterns such as email.*; by default ["*"]. */
  events?: string[];
  /** A CEL expression over event.type, labels and data. */
  filter?: string | null;
  /** Extra headers. Values may hold {{secret.NAME}}. */
  headers?: Record<string, string>;
  /** Only at creation, to keep an id from another sender. */
  id?: string;
  /** While false, new events pass it by and unfinished deliveries wait. */
  isActive?: boolean;
  kind?: "http";
  /** Attempts in flight over all workers; by default 100. For a poll endpoint, deliveries not yet acknowledged; by default 10,000. */
  maxConcurrency?: number;
  method?: "POST" | "PUT" | "PATCH";
  /** Send deliveries with one orderingKey one at a time. */
  ordered?: boolean;
  /** The wire format and the default policy. */
  profile?: "mailingcore" | "fire" | "standard" | "svix";
  /** Attempts a second over all workers. */
  rateLimit?: number | null;
  /** Also retry when a named secret is missing, or the token server refuses. */
  retryAuthFailures?: boolean;
  /** 0 to 5, by default 2. Needs retryOnFailure. */
  retryCount?: number;
  /** Up to 30 waits between attempts; [] is one attempt. */
  retryDelaysMs?: number[];
  /** Shorthand for retryDelaysMs: false is [], true is the first retryCount of 1, 2, 4, 8, 8 s. */
  retryOnFailure?: boolean;
  /** At least 24 characters, or for ed25519 a whsk_ key; generated by default. */
  secret?: string;
  /** ed25519 needs the profile standard or svix. */
  signing?: "hmac" | "ed25519";
  /** Statuses that succeed besides 2xx. Redirects are still not followed. */
  successStatuses?: number[];
  /** 100 to 60,000, for the whole attempt; by default the profile's. */
  timeoutMs?: number;
  tls?: TLSSettings;
  /** Where its webhooks go; a poll endpoint has none. user:pass@ becomes Basic auth. Its path and query may hold {{secret.NAME}}. */
  url: string;
}

export interface NewKey {
  /** The one endpoint that a webhooks:poll key is for. */
  endpointId?: string;
  /** Imports a key that is already in use, of at least 24 characters. */
  key?: string;
  name: string;
  /** Of events:publish, webhooks:read and webhooks:manage; or webhooks:poll alone. A platform key may also have event-types:manage and metrics:read. */
  scopes: Scope[];
}

export interface NewPollEndpoint {
  /** When an outage ends, send again what it held back. */
  autoRecover?: boolean;
  /** A JSON value that replaces the envelope. */
  bodyTemplate?: unknown;
  description?: string;
  /** Types, or patterns such as email.*; by default ["*"]. */
  events?: string[];
  /** A CEL expression over event.type, labels and data. */
  filter?: string | null;
  /** Extra headers. Values may hold {{secret.NAME}}. */
  headers?: Record<string, string>;
  /** Only at creation, to keep an id from another sender. */
  id?: string;
  /** While false, new events pass it by and unfinished deliveries wait. */
  isActive?: boolean;
  /** A poll endpoint has no url: its receiver asks for its webhooks. Only at creation. */
  kind: "poll";
  /** Attempts in flight over all workers; by default 100. For a poll endpoint, deliveries not yet acknowledged; by default 10,000. */
  maxConcurrency?: number;
  /** Send deliveries with one orderingKey one at a time. */
  ordered?: boolean;
  /** The wire format and the default policy. */
  profile?: "mailingcore" | "fire" | "standard" | "svix";
  /** Also retry when a named secret is missing, or the token server refuses. */
  retryAuthFailures?: boolean;
  /** 0 to 5, by default 2. Needs retryOnFailure. */
  retryCount?: number;
  /** Up to 30 waits between attempts; [] is one attempt. */
  retryDelaysMs?: number[];
  /** Shorthand for retryDelaysMs: false is [], true is the first retryCount of 1, 2, 4, 8, 8 s. */
  retryOnFailure?: boolean;
  /** At least 24 characters, or for ed25519 a whsk_ key; generated by default. */
  secret?: string;
  /** ed25519 needs the profile standard or svix. */
  signing?: "hmac" | "ed25519";
  /** 100 to 60,000, for the whole attempt; by default the profile's. */
  timeoutMs?: number;
}

export interface NewPortalLink {
  /** No more than the maker's. By default, its webhooks:read or webhooks:manage. */
  scopes?: Scope[];
  /** An hour by default, and at most 30 days. */
  ttlSeconds?: number;
}

export interface Poll {
  /** 1 to 1,000; by default 100. Take no more than you can handle within the endpoint's timeoutMs. */
  max?: number;
  /** How long to wait if none is due, up to 60,000; by default not at all. */
  waitMs?: number;
}

export interface PollAnswer {
  data: Polled[];
}

export interface Polled {
  /** The text that is signed. */
  body: string;
  deliveryId: string;
  headers: Record<string, string>;
}

export interface PortalLink {
  expiresAt: string;
  id: string;
  url: string;
}

export interface Reach {
  deliveredTo: string[];
  inFlightTo: string[];
  tenantId: string;
}

export interface Recall {
  /** Unfinished deliveries that this call cancelled. */
  cancelled: number;
  /** The endpoints that already got the event. */
  deliveredTo: string[];
  /** The endpoints with an attempt under way, which may still succeed. */
  inFlightTo: string[];
  /** Over all tenants: the same two lists for each tenant that has any. */
  tenants?: Reach[];
}

export interface Recovery {
  /** Only count them. */
  dryRun?: boolean;
  /** Only deliveries that last failed at or after this, such as a notice's failingSince. */
  since?: string;
}

export interface RequestPreview {
  body: unknown;
  headers: Record<string, string>;
  method: string;
  url: string;
}

export type Resolution = "replayed" | "dismissed" | "recalled";

export interface RotatedSecret {
  publicKey?: string;
  secret?: string;
}

export interface Rotation {
  /** How long both secrets sign: a day by default, 0 for no overlap. */
  overlapSeconds?: number;
  /** Generated by default. */
  secret?: string;
}

export type Scope = "events:publish" | "webhooks:read" | "webhooks:manage" | "webhooks:poll" | "event-types:manage" | "metrics:read";

export interface Secret {
  name: string;
  updatedAt: string;
}

export interface SecretValue {
  value: string;
}

export interface Selection {
  /** Only count them. */
  dryRun?: boolean;
  endpointId?: string;
  /** Of the last attempt. */
  errorCode?: ErrorCode;
  /** The event's type. */
  event?: string;
  eventId?: string;
  /** Each is name:value, and all must match. */
  label?: string[];
  /** Created at or after this. */
  since?: string;
  /** Without it, a replay takes only dead letters. */
  status?: Status;
  /** Only the dead letters that still need someone. */
  unresolved?: boolean;
  /** Created at or before this. */
  until?: string;
}

export interface Skip {
  /** It has been deleted since. */
  endpointDeleted?: boolean;
  endpointId: string;
  reason: SkipReason;
}

export type SkipReason = "type" | "endpoint_off" | "filter" | "filter_error";

export type State = "healthy" | "failing" | "off";

export type Status = "pending" | "retrying" | "succeeded" | "dead_letter" | "cancelled";

export interface TLSSettings {
  /** Authorities to trust besides the system's. */
  ca?: string;
  /** Read-only. When the last of ca's certificates to expire does. */
  caExpiresAt?: string;
  /** The client's certificate, and then any intermediate ones. */
  clientCert?: string;
  /** Read-only. When the first of clientCert's certificates to expire does. */
  clientCertExpiresAt?: string;
  /** Its private key, not encrypted. It reads back masked. */
  clientKey?: string;
}

export interface Tenant {
  createdAt: string;
  endpoints: number;
  id: string;
}

export interface Test {
  /** A type of the catalogue, whose example is sent. By default webhook.test. */
  type?: string;
}

export interface Upload {
  /** A hash of all of those. */
  digest: string;
  /** A hash of its first line. */
  firstLine: string;
  id: string;
  /** A hash of its last line, until that is sent. */
  lastLine: string;
  /** How many lines were sent. */
  lines: number;
  /** A hash of the file's name. */
  name: string;
  /** A hash of its whole path. */
  path: string;
  /** The same for every version of one file. */
  series: string;
  updatedAt: string;
}

export interface UploadProgress {
  /** A hash of all of those. */
  digest: string;
  /** A hash of its first line. */
  firstLine: string;
  /** A hash of its last line, until that is sent. */
  lastLine: string;
  /** How many lines were sent. */
  lines: number;
  /** A hash of the file's name. */
  name: string;
  /** A hash of its whole path. */
  path: string;
  /** The same for every version of one file. */
  series: string;
}

export type Wait = "concurrency" | "rate_limit" | "ordering" | "circuit" | "endpoint_off" | "throttled" | "paused" | "poll";
