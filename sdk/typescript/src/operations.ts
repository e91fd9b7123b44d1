// Code generated from the OpenAPI file by make generate. DO NOT EDIT.
import { type CallOptions, type Rows, segment, selection, Transport } from "./transport.ts";
import type * as api from "./types.ts";

/** Calls Recapito's API. A refusal is a RecapitoError. */
export class Recapito extends Transport {
  /** Acknowledge polled deliveries, which makes them succeed. Needs the scope webhooks:poll. */
  async ackDeliveries(id: string, body: api.Ack, options?: CallOptions): Promise<api.Acked> {
    return this.call({ method: "POST", path: `/webhooks/endpoints/${segment(id)}/ack`, body, repeatable: true }, options);
  }

  /** Deliver the past events that it never got. Needs the scope webhooks:manage. */
  async backfillEndpoint(id: string, body: api.Backfill, options?: CallOptions): Promise<api.Job> {
    return this.call({ method: "POST", path: `/webhooks/endpoints/${segment(id)}/backfill`, body, repeatable: true }, options);
  }

  /** Cancel every matching unfinished delivery. Needs the scope webhooks:manage. */
  async cancelDeliveries(body: api.Selection, options?: CallOptions): Promise<api.Job> {
    return this.call({ method: "POST", path: `/webhooks/deliveries/cancel`, body: selection(body), repeatable: true }, options);
  }

  /** Cancel an unfinished delivery. Needs the scope webhooks:manage. */
  async cancelDelivery(id: string, options?: CallOptions): Promise<api.Delivery> {
    return this.call({ method: "POST", path: `/webhooks/deliveries/${segment(id)}/cancel`, repeatable: true }, options);
  }

  /** Create an endpoint. Needs the scope webhooks:manage. */
  async createEndpoint(body: api.NewEndpoint, options?: CallOptions): Promise<api.Endpoint> {
    return this.call({ method: "POST", path: `/webhooks/endpoints`, body, repeatable: true }, options);
  }

  /** Create or import a tenant key, or for * a platform key. Needs the admin key. */
  async createKey(body: api.NewKey, options?: CallOptions): Promise<api.Key> {
    return this.call({ method: "POST", path: `/keys`, body, repeatable: true }, options);
  }

  /** Make a link to the portal for this tenant alone. Needs the scope webhooks:read. */
  async createPortalLink(body: api.NewPortalLink = {}, options?: CallOptions): Promise<api.PortalLink> {
    return this.call({ method: "POST", path: `/webhooks/portal-links`, body, repeatable: true }, options);
  }

  /** Delete an endpoint, and cancel its unfinished deliveries. Needs the scope webhooks:manage. */
  async deleteEndpoint(id: string, options?: CallOptions): Promise<void> {
    return this.call({ method: "DELETE", path: `/webhooks/endpoints/${segment(id)}`, repeatable: false }, options);
  }

  /** Remove a type from the catalogue. Needs the scope event-types:manage. */
  async deleteEventType(name: string, options?: CallOptions): Promise<void> {
    return this.call({ method: "DELETE", path: `/event-types/${segment(name)}`, repeatable: false }, options);
  }

  /** Delete a named secret. Needs the scope webhooks:manage. */
  async deleteSecret(name: string, options?: CallOptions): Promise<void> {
    return this.call({ method: "DELETE", path: `/webhooks/secrets/${segment(name)}`, repeatable: false }, options);
  }

  /** Dismiss every matching dead letter. Needs the scope webhooks:manage. */
  async dismissDeliveries(body: api.Selection, options?: CallOptions): Promise<api.Job> {
    return this.call({ method: "POST", path: `/webhooks/deliveries/dismiss`, body: selection(body), repeatable: true }, options);
  }

  /** Mark a dead letter as needing nobody. Needs the scope webhooks:manage. */
  async dismissDelivery(id: string, options?: CallOptions): Promise<api.Delivery> {
    return this.call({ method: "POST", path: `/webhooks/deliveries/${segment(id)}/dismiss`, repeatable: true }, options);
  }

  /** Show what an event would cause, without sending it. Needs the scope webhooks:read. */
  async dryRunEvent(id: string, body: api.DryRunEvent, options?: CallOptions): Promise<api.DryRun> {
    return this.call({ method: "POST", path: `/webhooks/endpoints/${segment(id)}/dry-run`, body, repeatable: true }, options);
  }

  /** End a rotation's overlap early. Needs the scope webhooks:manage. */
  async endSecretOverlap(id: string, options?: CallOptions): Promise<void> {
    return this.call({ method: "DELETE", path: `/webhooks/endpoints/${segment(id)}/previous-secret`, repeatable: false }, options);
  }

  /** Recall an event, and erase its data, labels and responses. Needs the scope webhooks:manage. */
  async eraseEvent(id: string, options?: CallOptions): Promise<void> {
    return this.call({ method: "DELETE", path: `/webhooks/events/${segment(id)}`, repeatable: false }, options);
  }

  /** Erase every matching event. Needs the scope webhooks:manage. */
  async eraseEvents(body: api.EventSelection, options?: CallOptions): Promise<api.Job> {
    return this.call({ method: "POST", path: `/webhooks/events/erase`, body: selection(body), repeatable: true }, options);
  }

  /** Erase all that a tenant has. Needs the admin key. */
  async eraseTenant(id: string, options?: CallOptions): Promise<api.Job> {
    return this.call({ method: "DELETE", path: `/tenants/${segment(id)}`, repeatable: false }, options);
  }

  /** Read a delivery with its attempts. Needs the scope webhooks:read. */
  async getDelivery(id: string, options?: CallOptions): Promise<api.Delivery> {
    return this.call({ method: "GET", path: `/webhooks/deliveries/${segment(id)}`, repeatable: true }, options);
  }

  /** Read an endpoint. Needs the scope webhooks:read. */
  async getEndpoint(id: string, options?: CallOptions): Promise<api.Endpoint> {
    return this.call({ method: "GET", path: `/webhooks/endpoints/${segment(id)}`, repeatable: true }, options);
  }

  /** Read an event, with its deliveries and the endpoints that it passed by. Needs the scope webhooks:read. */
  async getEvent(id: string, options?: CallOptions): Promise<api.Event> {
    return this.call({ method: "GET", path: `/webhooks/events/${segment(id)}`, repeatable: true }, options);
  }

  /** Read a type. Needs a key, with any scope. */
  async getEventType(name: string, options?: CallOptions): Promise<api.EventType> {
    return this.call({ method: "GET", path: `/event-types/${segment(name)}`, repeatable: true }, options);
  }

  /** Check that the process runs. Needs no key. */
  async getHealth(options?: CallOptions): Promise<api.Health> {
    return this.call({ method: "GET", path: `/healthz`, repeatable: true }, options);
  }

  /** Read a job's progress. Needs the scope webhooks:read. */
  async getJob(id: string, options?: CallOptions): Promise<api.Job> {
    return this.call({ method: "GET", path: `/webhooks/jobs/${segment(id)}`, repeatable: true }, options);
  }

  /** Read the Prometheus metrics, as text. Needs the scope metrics:read. */
  async getMetrics(options?: CallOptions): Promise<string> {
    return this.call({ method: "GET", path: `/metrics`, repeatable: true }, options);
  }

  /** Check that it can accept events. Needs no key. */
  async getReadiness(options?: CallOptions): Promise<api.Health> {
    return this.call({ method: "GET", path: `/readyz`, repeatable: true }, options);
  }

  /** List deliveries. Needs the scope webhooks:read. */
  listDeliveries(query: { limit?: number; cursor?: string | null; status?: api.Status; event?: string; endpointId?: string; eventId?: string; errorCode?: api.ErrorCode; label?: string[]; unresolved?: boolean; since?: string; until?: string; } = {}, options?: CallOptions): Rows<api.Delivery> {
    return this.list({ method: "GET", path: `/webhooks/deliveries`, query, repeatable: true }, options);
  }

  /** List the changes to an endpoint. Needs the scope webhooks:read. */
  listEndpointChanges(id: string, query: { limit?: number; cursor?: string | null; } = {}, options?: CallOptions): Rows<api.Change> {
    return this.list({ method: "GET", path: `/webhooks/endpoints/${segment(id)}/history`, query, repeatable: true }, options);
  }

  /** List an endpoint's deliveries. Needs the scope webhooks:read. */
  listEndpointDeliveries(id: string, query: { limit?: number; cursor?: string | null; status?: api.Status; event?: string; endpointId?: string; eventId?: string; errorCode?: api.ErrorCode; label?: string[]; unresolved?: boolean; since?: string; until?: string; } = {}, options?: CallOptions): Rows<api.Delivery> {
    return this.list({ method: "GET", path: `/webhooks/endpoints/${segment(id)}/deliveries`, query, repeatable: true }, options);
  }

  /** List endpoints. Needs the scope webhooks:read. */
  listEndpoints(query: { limit?: number; cursor?: string | null; state?: api.State; } = {}, options?: CallOptions): Rows<api.Endpoint> {
    return this.list({ method: "GET", path: `/webhooks/endpoints`, query, repeatable: true }, options);
  }

  /** List the catalogue, by name. Needs a key, with any scope. */
  listEventTypes(query: { limit?: number; cursor?: string | null; } = {}, options?: CallOptions): Rows<api.EventType> {
    return this.list({ method: "GET", path: `/event-types`, query, repeatable: true }, options);
  }

  /** List events. Needs the scope webhooks:read. */
  listEvents(query: { limit?: number; cursor?: string | null; type?: string; label?: string[]; since?: string; until?: string; } = {}, options?: CallOptions): Rows<api.Event> {
    return this.list({ method: "GET", path: `/webhooks/events`, query, repeatable: true }, options);
  }

  /** List a tenant's keys and portal links. Needs the admin key. */
  listKeys(query: { limit?: number; cursor?: string | null; } = {}, options?: CallOptions): Rows<api.Key> {
    return this.list({ method: "GET", path: `/keys`, query, repeatable: true }, options);
  }

  /** List the names of secrets. Needs the scope webhooks:read. */
  listSecrets(query: { limit?: number; cursor?: string | null; } = {}, options?: CallOptions): Rows<api.Secret> {
    return this.list({ method: "GET", path: `/webhooks/secrets`, query, repeatable: true }, options);
  }

  /** List tenants. Needs the admin key. */
  listTenants(query: { limit?: number; cursor?: string | null; } = {}, options?: CallOptions): Rows<api.Tenant> {
    return this.list({ method: "GET", path: `/tenants`, query, repeatable: true }, options);
  }

  /** List how far files of events have been sent. Needs the scope events:publish. */
  listUploads(query: { limit?: number; cursor?: string | null; firstLine?: string; } = {}, options?: CallOptions): Rows<api.Upload> {
    return this.list({ method: "GET", path: `/webhooks/uploads`, query, repeatable: true }, options);
  }

  /** Take a poll endpoint's due deliveries. Needs the scope webhooks:poll. */
  async pollDeliveries(id: string, body: api.Poll = {}, options?: CallOptions): Promise<api.PollAnswer> {
    return this.call({ method: "POST", path: `/webhooks/endpoints/${segment(id)}/poll`, body, repeatable: false }, options);
  }

  /** Publish up to 1,000 events, all or none. Needs the scope events:publish. */
  async publishBatch(body: api.Batch, options?: CallOptions): Promise<api.AcceptedBatch> {
    return this.call({ method: "POST", path: `/webhooks/events/batch`, body, repeatable: true }, options);
  }

  /** Publish an event. Needs the scope events:publish. */
  async publishEvent(body: api.NewEvent, options?: CallOptions): Promise<api.Accepted> {
    return this.call({ method: "POST", path: `/webhooks/events`, body, repeatable: true }, options);
  }

  /** Add a type to the catalogue, or replace it. Needs the scope event-types:manage. */
  async putEventType(name: string, body: api.EventTypeInput, options?: CallOptions): Promise<api.EventType> {
    return this.call({ method: "PUT", path: `/event-types/${segment(name)}`, body, repeatable: true }, options);
  }

  /** Set a named secret. Needs the scope webhooks:manage. */
  async putSecret(name: string, body: api.SecretValue, options?: CallOptions): Promise<api.Secret> {
    return this.call({ method: "PUT", path: `/webhooks/secrets/${segment(name)}`, body, repeatable: true }, options);
  }

  /** Note how far a file has been sent. Needs the scope events:publish. */
  async putUpload(id: string, body: api.UploadProgress, options?: CallOptions): Promise<api.Upload> {
    return this.call({ method: "PUT", path: `/webhooks/uploads/${segment(id)}`, body, repeatable: true }, options);
  }

  /** Cancel an event's deliveries, and never send it again. Needs the scope webhooks:manage. */
  async recallEvent(id: string, options?: CallOptions): Promise<api.Recall> {
    return this.call({ method: "POST", path: `/webhooks/events/${segment(id)}/recall`, repeatable: true }, options);
  }

  /** Recall every matching event. Needs the scope webhooks:manage. */
  async recallEvents(body: api.EventSelection, options?: CallOptions): Promise<api.Job> {
    return this.call({ method: "POST", path: `/webhooks/events/recall`, body: selection(body), repeatable: true }, options);
  }

  /** Send what an outage held back, under the same ids. Needs the scope webhooks:manage. */
  async recoverEndpoint(id: string, body: api.Recovery = {}, options?: CallOptions): Promise<api.Job> {
    return this.call({ method: "POST", path: `/webhooks/endpoints/${segment(id)}/recover`, body, repeatable: true }, options);
  }

  /** Replay every matching delivery that has no replay yet. Needs the scope webhooks:manage. */
  async replayDeliveries(body: api.Selection, options?: CallOptions): Promise<api.Job> {
    return this.call({ method: "POST", path: `/webhooks/deliveries/replay`, body: selection(body), repeatable: true }, options);
  }

  /** Send it again as a new delivery, with new ids. Needs the scope webhooks:manage. */
  async replayDelivery(id: string, options?: CallOptions): Promise<api.Delivery> {
    return this.call({ method: "POST", path: `/webhooks/deliveries/${segment(id)}/replay`, repeatable: true }, options);
  }

  /** Retry every matching delivery that allows it. Needs the scope webhooks:manage. */
  async retryDeliveries(body: api.Selection, options?: CallOptions): Promise<api.Job> {
    return this.call({ method: "POST", path: `/webhooks/deliveries/retry`, body: selection(body), repeatable: true }, options);
  }

  /** Make one attempt now, with the same ids and body. Needs the scope webhooks:manage. */
  async retryDelivery(id: string, options?: CallOptions): Promise<api.Delivery> {
    return this.call({ method: "POST", path: `/webhooks/deliveries/${segment(id)}/retry`, repeatable: true }, options);
  }

  /** Revoke a key or a portal link. Needs the admin key. */
  async revokeKey(id: string, options?: CallOptions): Promise<void> {
    return this.call({ method: "DELETE", path: `/keys/${segment(id)}`, repeatable: false }, options);
  }

  /** Rotate the signing secret. Needs the scope webhooks:manage. */
  async rotateSecret(id: string, body: api.Rotation = {}, options?: CallOptions): Promise<api.RotatedSecret> {
    return this.call({ method: "POST", path: `/webhooks/endpoints/${segment(id)}/rotate-secret`, body, repeatable: true }, options);
  }

  /** Stop a job. Needs the scope webhooks:manage. */
  async stopJob(id: string, options?: CallOptions): Promise<api.Job> {
    return this.call({ method: "DELETE", path: `/webhooks/jobs/${segment(id)}`, repeatable: false }, options);
  }

  /** Send a test, or a type's example, to this endpoint alone. Needs the scope webhooks:manage. */
  async testEndpoint(id: string, body: api.Test = {}, options?: CallOptions): Promise<api.Accepted> {
    return this.call({ method: "POST", path: `/webhooks/endpoints/${segment(id)}/test`, body, repeatable: true }, options);
  }

  /** Switch an endpoint on or off. Needs the scope webhooks:manage. */
  async toggleEndpoint(id: string, options?: CallOptions): Promise<api.Endpoint> {
    return this.call({ method: "PATCH", path: `/webhooks/endpoints/${segment(id)}/toggle`, repeatable: false }, options);
  }

  /** Change the fields named; null restores a default. Needs the scope webhooks:manage. */
  async updateEndpoint(id: string, body: api.EndpointPatch, options?: CallOptions): Promise<api.Endpoint> {
    return this.call({ method: "PATCH", path: `/webhooks/endpoints/${segment(id)}`, body, repeatable: false }, options);
  }
}
