-- +goose Up
{{if postgres}}SET LOCAL lock_timeout = '200ms';{{end}}
-- The times here are Unix microseconds, on the database's clock.

-- With these gone, a process of the first release that still runs can neither lead nor claim. What it had claimed is sent again.
ALTER TABLE deployment DROP COLUMN epoch;
DROP TABLE claims;
DROP TABLE workers;

ALTER TABLE deployment ADD COLUMN leader uuid;
ALTER TABLE deployment ADD COLUMN lease_expires_at bigint NOT NULL DEFAULT 0;
-- Only tasks of this term can be claimed.
ALTER TABLE deployment ADD COLUMN term bigint NOT NULL DEFAULT 0;
-- When the leader last saw that released work was moving.
ALTER TABLE deployment ADD COLUMN progress_at bigint NOT NULL DEFAULT 0;
ALTER TABLE deployment ADD COLUMN paused boolean NOT NULL DEFAULT false;

CREATE TABLE workers (
    id           uuid PRIMARY KEY,
    heartbeat_at bigint NOT NULL,
    concurrency  integer NOT NULL
);

-- A worker's hold on the attempts of one task. One with no attempts left only keeps its task from running again.
CREATE TABLE claims (
    task       uuid PRIMARY KEY,
    worker     uuid NOT NULL,
    claimed_at bigint NOT NULL,
    attempts   bytea NOT NULL
);

-- When the last attempt that was given a time for an endpoint with a rate limit starts.
CREATE TABLE rate_limits (
    endpoint_key uuid PRIMARY KEY,
    last_send_at bigint NOT NULL
);

-- The fingerprint of each key that a process has sealed with. It tells a missing key from a damaged value.
CREATE TABLE encryption_keys (
    fingerprint bytea PRIMARY KEY
);
INSERT INTO encryption_keys SELECT seal FROM deployment WHERE seal IS NOT NULL
    UNION SELECT substr(sealed, 1, 4) FROM endpoints WHERE sealed IS NOT NULL UNION SELECT substr(sealed, 1, 4) FROM secrets;

-- On SQLite, the deliveries of a large publish that is committed, until they are written a part at a time.
CREATE TABLE planned_deliveries (
    id          uuid PRIMARY KEY,
    tenant      {{name}} NOT NULL,
    first_event uuid NOT NULL,
    last_event  uuid NOT NULL,
    plan        bytea NOT NULL
);
