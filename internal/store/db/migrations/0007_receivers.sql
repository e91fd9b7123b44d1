-- +goose Up
{{if postgres}}SET LOCAL lock_timeout = '200ms';{{end}}

-- The end of the last hold that an endpoint asked for, with a 429 or a Retry-After.
CREATE TABLE throttles (
    endpoint_key uuid PRIMARY KEY,
    held_until   bigint NOT NULL
);

-- The attempts that pollers have taken, until each is acknowledged or times out.
CREATE TABLE polls (
    delivery_id    uuid PRIMARY KEY,
    endpoint_key   uuid NOT NULL,
    polled_at      bigint NOT NULL,
    expires_at     bigint NOT NULL,
    attempts       integer NOT NULL, -- made before this one
    ordering_group {{name}} NOT NULL
);
CREATE INDEX polls_by_endpoint ON polls (endpoint_key, ordering_group);
CREATE INDEX polls_by_expiry ON polls (expires_at);

ALTER TABLE api_keys ADD COLUMN endpoint_id {{name}} NOT NULL DEFAULT ''; -- the one that it may poll
ALTER TABLE attempts ADD COLUMN location text NOT NULL DEFAULT '';
