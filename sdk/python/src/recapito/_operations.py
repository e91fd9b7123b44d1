# Code generated from the OpenAPI file by make generate. DO NOT EDIT.
from typing import Unpack, cast

from . import types
from ._transport import CallOptions, Request, Rows, Transport, segment


class Recapito(Transport):
    """Calls Recapito's API. A refusal is a RecapitoError. Threads may share one."""

    def ack_deliveries(self, id: str, body: types.Ack, **options: Unpack[CallOptions]) -> types.Acked:
        """Acknowledge polled deliveries, which makes them succeed. Needs the scope webhooks:poll."""
        request = Request("POST", f"/webhooks/endpoints/{segment(id)}/ack", body=body)
        return cast(types.Acked, self._call(request, options))

    def backfill_endpoint(self, id: str, body: types.Backfill, **options: Unpack[CallOptions]) -> types.Job:
        """Deliver the past events that it never got. Needs the scope webhooks:manage."""
        request = Request("POST", f"/webhooks/endpoints/{segment(id)}/backfill", body=body)
        return cast(types.Job, self._call(request, options))

    def cancel_deliveries(self, body: types.Selection, **options: Unpack[CallOptions]) -> types.Job:
        """Cancel every matching unfinished delivery. Needs the scope webhooks:manage."""
        request = Request("POST", "/webhooks/deliveries/cancel", body=body)
        return cast(types.Job, self._call(request, options))

    def cancel_delivery(self, id: str, **options: Unpack[CallOptions]) -> types.Delivery:
        """Cancel an unfinished delivery. Needs the scope webhooks:manage."""
        request = Request("POST", f"/webhooks/deliveries/{segment(id)}/cancel")
        return cast(types.Delivery, self._call(request, options))

    def create_endpoint(self, body: types.NewEndpoint, **options: Unpack[CallOptions]) -> types.Endpoint:
        """Create an endpoint. Needs the scope webhooks:manage."""
        request = Request("POST", "/webhooks/endpoints", body=body)
        return cast(types.Endpoint, self._call(request, options))

    def create_key(self, body: types.NewKey, **options: Unpack[CallOptions]) -> types.Key:
        """Create or import a tenant key, or for * a platform key. Needs the admin key."""
        request = Request("POST", "/keys", body=body)
        return cast(types.Key, self._call(request, options))

    def create_portal_link(self, body: types.NewPortalLink | None = None, **options: Unpack[CallOptions]) -> types.PortalLink:
        """Make a link to the portal for this tenant alone. Needs the scope webhooks:read."""
        request = Request("POST", "/webhooks/portal-links", body=body)
        return cast(types.PortalLink, self._call(request, options))

    def delete_endpoint(self, id: str, **options: Unpack[CallOptions]) -> None:
        """Delete an endpoint, and cancel its unfinished deliveries. Needs the scope webhooks:manage."""
        request = Request("DELETE", f"/webhooks/endpoints/{segment(id)}", repeatable=False)
        self._call(request, options)

    def delete_event_type(self, name: str, **options: Unpack[CallOptions]) -> None:
        """Remove a type from the catalogue. Needs the scope event-types:manage."""
        request = Request("DELETE", f"/event-types/{segment(name)}", repeatable=False)
        self._call(request, options)

    def delete_secret(self, name: str, **options: Unpack[CallOptions]) -> None:
        """Delete a named secret. Needs the scope webhooks:manage."""
        request = Request("DELETE", f"/webhooks/secrets/{segment(name)}", repeatable=False)
        self._call(request, options)

    def dismiss_deliveries(self, body: types.Selection, **options: Unpack[CallOptions]) -> types.Job:
        """Dismiss every matching dead letter. Needs the scope webhooks:manage."""
        request = Request("POST", "/webhooks/deliveries/dismiss", body=body)
        return cast(types.Job, self._call(request, options))

    def dismiss_delivery(self, id: str, **options: Unpack[CallOptions]) -> types.Delivery:
        """Mark a dead letter as needing nobody. Needs the scope webhooks:manage."""
        request = Request("POST", f"/webhooks/deliveries/{segment(id)}/dismiss")
        return cast(types.Delivery, self._call(request, options))

    def dry_run_event(self, id: str, body: types.DryRunEvent, **options: Unpack[CallOptions]) -> types.DryRun:
        """Show what an event would cause, without sending it. Needs the scope webhooks:read."""
        request = Request("POST", f"/webhooks/endpoints/{segment(id)}/dry-run", body=body)
        return cast(types.DryRun, self._call(request, options))

    def end_secret_overlap(self, id: str, **options: Unpack[CallOptions]) -> None:
        """End a rotation's overlap early. Needs the scope webhooks:manage."""
        request = Request("DELETE", f"/webhooks/endpoints/{segment(id)}/previous-secret", repeatable=False)
        self._call(request, options)

    def erase_event(self, id: str, **options: Unpack[CallOptions]) -> None:
        """Recall an event, and erase its data, labels and responses. Needs the scope webhooks:manage."""
        request = Request("DELETE", f"/webhooks/events/{segment(id)}", repeatable=False)
        self._call(request, options)

    def erase_events(self, body: types.EventSelection, **options: Unpack[CallOptions]) -> types.Job:
        """Erase every matching event. Needs the scope webhooks:manage."""
        request = Request("POST", "/webhooks/events/erase", body=body)
        return cast(types.Job, self._call(request, options))

    def erase_tenant(self, id: str, **options: Unpack[CallOptions]) -> types.Job:
        """Erase all that a tenant has. Needs the admin key."""
        request = Request("DELETE", f"/tenants/{segment(id)}", repeatable=False)
        return cast(types.Job, self._call(request, options))

    def get_delivery(self, id: str, **options: Unpack[CallOptions]) -> types.Delivery:
        """Read a delivery with its attempts. Needs the scope webhooks:read."""
        request = Request("GET", f"/webhooks/deliveries/{segment(id)}")
        return cast(types.Delivery, self._call(request, options))

    def get_endpoint(self, id: str, **options: Unpack[CallOptions]) -> types.Endpoint:
        """Read an endpoint. Needs the scope webhooks:read."""
        request = Request("GET", f"/webhooks/endpoints/{segment(id)}")
        return cast(types.Endpoint, self._call(request, options))

    def get_event(self, id: str, **options: Unpack[CallOptions]) -> types.Event:
        """Read an event, with its deliveries and the endpoints that it passed by. Needs the scope webhooks:read."""
        request = Request("GET", f"/webhooks/events/{segment(id)}")
        return cast(types.Event, self._call(request, options))

    def get_event_type(self, name: str, **options: Unpack[CallOptions]) -> types.EventType:
        """Read a type. Needs a key, with any scope."""
        request = Request("GET", f"/event-types/{segment(name)}")
        return cast(types.EventType, self._call(request, options))

    def get_health(self, **options: Unpack[CallOptions]) -> types.Health:
        """Check that the process runs. Needs no key."""
        request = Request("GET", "/healthz")
        return cast(types.Health, self._call(request, options))

    def get_job(self, id: str, **options: Unpack[CallOptions]) -> types.Job:
        """Read a job's progress. Needs the scope webhooks:read."""
        request = Request("GET", f"/webhooks/jobs/{segment(id)}")
        return cast(types.Job, self._call(request, options))

    def get_metrics(self, **options: Unpack[CallOptions]) -> str:
        """Read the Prometheus metrics, as text. Needs the scope metrics:read."""
        request = Request("GET", "/metrics")
        return cast(str, self._call(request, options))

    def get_readiness(self, **options: Unpack[CallOptions]) -> types.Health:
        """Check that it can accept events. Needs no key."""
        request = Request("GET", "/readyz")
        return cast(types.Health, self._call(request, options))

    def list_deliveries(self, *, limit: int | None = None, cursor: str | None = None, status: types.Status | None = None, event: str | None = None, endpoint_id: str | None = None, event_id: str | None = None, error_code: types.ErrorCode | None = None, label: list[str] | None = None, unresolved: bool | None = None, since: str | None = None, until: str | None = None, **options: Unpack[CallOptions]) -> Rows[types.Delivery]:
        """List deliveries. Needs the scope webhooks:read."""
        request = Request("GET", "/webhooks/deliveries", query={"limit": limit, "cursor": cursor, "status": status, "event": event, "endpointId": endpoint_id, "eventId": event_id, "errorCode": error_code, "label": label, "unresolved": unresolved, "since": since, "until": until})
        return Rows(self._call, request, options)

    def list_endpoint_changes(self, id: str, *, limit: int | None = None, cursor: str | None = None, **options: Unpack[CallOptions]) -> Rows[types.Change]:
        """List the changes to an endpoint. Needs the scope webhooks:read."""
        request = Request("GET", f"/webhooks/endpoints/{segment(id)}/history", query={"limit": limit, "cursor": cursor})
        return Rows(self._call, request, options)

    def list_endpoint_deliveries(self, id: str, *, limit: int | None = None, cursor: str | None = None, status: types.Status | None = None, event: str | None = None, endpoint_id: str | None = None, event_id: str | None = None, error_code: types.ErrorCode | None = None, label: list[str] | None = None, unresolved: bool | None = None, since: str | None = None, until: str | None = None, **options: Unpack[CallOptions]) -> Rows[types.Delivery]:
        """List an endpoint's deliveries. Needs the scope webhooks:read."""
        request = Request("GET", f"/webhooks/endpoints/{segment(id)}/deliveries", query={"limit": limit, "cursor": cursor, "status": status, "event": event, "endpointId": endpoint_id, "eventId": event_id, "errorCode": error_code, "label": label, "unresolved": unresolved, "since": since, "until": until})
        return Rows(self._call, request, options)

    def list_endpoints(self, *, limit: int | None = None, cursor: str | None = None, state: types.State | None = None, **options: Unpack[CallOptions]) -> Rows[types.Endpoint]:
        """List endpoints. Needs the scope webhooks:read."""
        request = Request("GET", "/webhooks/endpoints", query={"limit": limit, "cursor": cursor, "state": state})
        return Rows(self._call, request, options)

    def list_event_types(self, *, limit: int | None = None, cursor: str | None = None, **options: Unpack[CallOptions]) -> Rows[types.EventType]:
        """List the catalogue, by name. Needs a key, with any scope."""
        request = Request("GET", "/event-types", query={"limit": limit, "cursor": cursor})
        return Rows(self._call, request, options)

    def list_events(self, *, limit: int | None = None, cursor: str | None = None, type: str | None = None, label: list[str] | None = None, since: str | None = None, until: str | None = None, **options: Unpack[CallOptions]) -> Rows[types.Event]:
        """List events. Needs the scope webhooks:read."""
        request = Request("GET", "/webhooks/events", query={"limit": limit, "cursor": cursor, "type": type, "label": label, "since": since, "until": until})
        return Rows(self._call, request, options)

    def list_keys(self, *, limit: int | None = None, cursor: str | None = None, **options: Unpack[CallOptions]) -> Rows[types.Key]:
        """List a tenant's keys and portal links. Needs the admin key."""
        request = Request("GET", "/keys", query={"limit": limit, "cursor": cursor})
        return Rows(self._call, request, options)

    def list_secrets(self, *, limit: int | None = None, cursor: str | None = None, **options: Unpack[CallOptions]) -> Rows[types.Secret]:
        """List the names of secrets. Needs the scope webhooks:read."""
        request = Request("GET", "/webhooks/secrets", query={"limit": limit, "cursor": cursor})
        return Rows(self._call, request, options)

    def list_tenants(self, *, limit: int | None = None, cursor: str | None = None, **options: Unpack[CallOptions]) -> Rows[types.Tenant]:
        """List tenants. Needs the admin key."""
        request = Request("GET", "/tenants", query={"limit": limit, "cursor": cursor})
        return Rows(self._call, request, options)

    def list_uploads(self, *, limit: int | None = None, cursor: str | None = None, first_line: str | None = None, **options: Unpack[CallOptions]) -> Rows[types.Upload]:
        """List how far files of events have been sent. Needs the scope events:publish."""
        request = Request("GET", "/webhooks/uploads", query={"limit": limit, "cursor": cursor, "firstLine": first_line})
        return Rows(self._call, request, options)

    def poll_deliveries(self, id: str, body: types.Poll | None = None, **options: Unpack[CallOptions]) -> types.PollAnswer:
        """Take a poll endpoint's due deliveries. Needs the scope webhooks:poll."""
        request = Request("POST", f"/webhooks/endpoints/{segment(id)}/poll", body=body, repeatable=False)
        return cast(types.PollAnswer, self._call(request, options))

    def publish_batch(self, body: types.Batch, **options: Unpack[CallOptions]) -> types.AcceptedBatch:
        """Publish up to 1,000 events, all or none. Needs the scope events:publish."""
        request = Request("POST", "/webhooks/events/batch", body=body)
        return cast(types.AcceptedBatch, self._call(request, options))

    def publish_event(self, body: types.NewEvent, **options: Unpack[CallOptions]) -> types.Accepted:
        """Publish an event. Needs the scope events:publish."""
        request = Request("POST", "/webhooks/events", body=body)
        return cast(types.Accepted, self._call(request, options))

    def put_event_type(self, name: str, body: types.EventTypeInput, **options: Unpack[CallOptions]) -> types.EventType:
        """Add a type to the catalogue, or replace it. Needs the scope event-types:manage."""
        request = Request("PUT", f"/event-types/{segment(name)}", body=body)
        return cast(types.EventType, self._call(request, options))

    def put_secret(self, name: str, body: types.SecretValue, **options: Unpack[CallOptions]) -> types.Secret:
        """Set a named secret. Needs the scope webhooks:manage."""
        request = Request("PUT", f"/webhooks/secrets/{segment(name)}", body=body)
        return cast(types.Secret, self._call(request, options))

    def put_upload(self, id: str, body: types.UploadProgress, **options: Unpack[CallOptions]) -> types.Upload:
        """Note how far a file has been sent. Needs the scope events:publish."""
        request = Request("PUT", f"/webhooks/uploads/{segment(id)}", body=body)
        return cast(types.Upload, self._call(request, options))

    def recall_event(self, id: str, **options: Unpack[CallOptions]) -> types.Recall:
        """Cancel an event's deliveries, and never send it again. Needs the scope webhooks:manage."""
        request = Request("POST", f"/webhooks/events/{segment(id)}/recall")
        return cast(types.Recall, self._call(request, options))

    def recall_events(self, body: types.EventSelection, **options: Unpack[CallOptions]) -> types.Job:
        """Recall every matching event. Needs the scope webhooks:manage."""
        request = Request("POST", "/webhooks/events/recall", body=body)
        return cast(types.Job, self._call(request, options))

    def recover_endpoint(self, id: str, body: types.Recovery | None = None, **options: Unpack[CallOptions]) -> types.Job:
        """Send what an outage held back, under the same ids. Needs the scope webhooks:manage."""
        request = Request("POST", f"/webhooks/endpoints/{segment(id)}/recover", body=body)
        return cast(types.Job, self._call(request, options))

    def replay_deliveries(self, body: types.Selection, **options: Unpack[CallOptions]) -> types.Job:
        """Replay every matching delivery that has no replay yet. Needs the scope webhooks:manage."""
        request = Request("POST", "/webhooks/deliveries/replay", body=body)
        return cast(types.Job, self._call(request, options))

    def replay_delivery(self, id: str, **options: Unpack[CallOptions]) -> types.Delivery:
        """Send it again as a new delivery, with new ids. Needs the scope webhooks:manage."""
        request = Request("POST", f"/webhooks/deliveries/{segment(id)}/replay")
        return cast(types.Delivery, self._call(request, options))

    def retry_deliveries(self, body: types.Selection, **options: Unpack[CallOptions]) -> types.Job:
        """Retry every matching delivery that allows it. Needs the scope webhooks:manage."""
        request = Request("POST", "/webhooks/deliveries/retry", body=body)
        return cast(types.Job, self._call(request, options))

    def retry_delivery(self, id: str, **options: Unpack[CallOptions]) -> types.Delivery:
        """Make one attempt now, with the same ids and body. Needs the scope webhooks:manage."""
        request = Request("POST", f"/webhooks/deliveries/{segment(id)}/retry")
        return cast(types.Delivery, self._call(request, options))

    def revoke_key(self, id: str, **options: Unpack[CallOptions]) -> None:
        """Revoke a key or a portal link. Needs the admin key."""
        request = Request("DELETE", f"/keys/{segment(id)}", repeatable=False)
        self._call(request, options)

    def rotate_secret(self, id: str, body: types.Rotation | None = None, **options: Unpack[CallOptions]) -> types.RotatedSecret:
        """Rotate the signing secret. Needs the scope webhooks:manage."""
        request = Request("POST", f"/webhooks/endpoints/{segment(id)}/rotate-secret", body=body)
        return cast(types.RotatedSecret, self._call(request, options))

    def stop_job(self, id: str, **options: Unpack[CallOptions]) -> types.Job:
        """Stop a job. Needs the scope webhooks:manage."""
        request = Request("DELETE", f"/webhooks/jobs/{segment(id)}", repeatable=False)
        return cast(types.Job, self._call(request, options))

    def test_endpoint(self, id: str, body: types.Test | None = None, **options: Unpack[CallOptions]) -> types.Accepted:
        """Send a test, or a type's example, to this endpoint alone. Needs the scope webhooks:manage."""
        request = Request("POST", f"/webhooks/endpoints/{segment(id)}/test", body=body)
        return cast(types.Accepted, self._call(request, options))

    def toggle_endpoint(self, id: str, **options: Unpack[CallOptions]) -> types.Endpoint:
        """Switch an endpoint on or off. Needs the scope webhooks:manage."""
        request = Request("PATCH", f"/webhooks/endpoints/{segment(id)}/toggle", repeatable=False)
        return cast(types.Endpoint, self._call(request, options))

    def update_endpoint(self, id: str, body: types.EndpointPatch, **options: Unpack[CallOptions]) -> types.Endpoint:
        """Change the fields named; null restores a default. Needs the scope webhooks:manage."""
        request = Request("PATCH", f"/webhooks/endpoints/{segment(id)}", body=body, repeatable=False)
        return cast(types.Endpoint, self._call(request, options))
