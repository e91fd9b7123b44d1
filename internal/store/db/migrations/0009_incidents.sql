-- +goose Up
{{if postgres}}
SET LOCAL lock_timeout = '200ms';
SET LOCAL statement_timeout = 0;
-- All at once, so that a busy table is found before any long step.
LOCK TABLE deployment, {{schema}}.tenants, {{schema}}.events, {{schema}}.outstanding, {{schema}}.attempts, {{schema}}.endpoint_health,
    {{schema}}.filter_errors, {{schema}}.notices, {{schema}}.jobs, {{schema}}.turns;
{{end}}

-- What an API process was last given, for a leader that was given nothing.
ALTER TABLE deployment ADD COLUMN operator_tenant {{name}} NOT NULL DEFAULT '';
ALTER TABLE deployment ADD COLUMN failing_after bigint NOT NULL DEFAULT 0;

-- It rises with each change of the tenant's settings. An event has the one that it was matched against.
ALTER TABLE tenants ADD COLUMN revision bigint NOT NULL DEFAULT 0;

CREATE TABLE endpoint_changes (
    tenant       {{name}} NOT NULL,
    revision     bigint NOT NULL, -- the tenant's, after the change
    endpoint_key uuid NOT NULL,
    sealed       bytea NOT NULL,
    PRIMARY KEY (tenant, revision)
);
CREATE INDEX changes_by_endpoint ON endpoint_changes (endpoint_key, revision);

ALTER TABLE events ADD COLUMN revision bigint NOT NULL DEFAULT 0;
ALTER TABLE events ADD COLUMN recalled_at bigint;
ALTER TABLE events ADD COLUMN erased_at bigint;
ALTER TABLE events ADD COLUMN notice_of uuid; -- the event whose dead letter it tells of
CREATE INDEX events_by_type ON events (lower(type), tenant, key);
CREATE INDEX events_by_subject ON events (notice_of) WHERE notice_of IS NOT NULL;

CREATE TABLE event_labels (
    label     {{name}} NOT NULL, -- name:value
    tenant    {{name}} NOT NULL,
    event_key uuid NOT NULL,
    PRIMARY KEY (label, tenant, event_key)
){{if sqlite}} WITHOUT ROWID{{end}};
INSERT INTO event_labels (label, tenant, event_key)
SELECT l.key || ':' || l.value, e.tenant, e.key FROM events e,
    {{if postgres}}json_each_text(e.labels::json){{else}}json_each(CASE WHEN json_valid(e.labels) THEN e.labels END){{end}} l;

ALTER TABLE filter_errors ADD COLUMN last_event uuid; -- its data may be quoted in last_error
CREATE INDEX filter_errors_by_event ON filter_errors (last_event);

-- Why a finished delivery needs nobody: replayed, dismissed or recalled.
ALTER TABLE outstanding ADD COLUMN resolution {{name}};
-- The attempts that were made before a recovery began its schedule again.
ALTER TABLE outstanding ADD COLUMN schedule_from integer NOT NULL DEFAULT 0;
UPDATE outstanding SET resolution = 'replayed' WHERE id IN (SELECT id FROM deliveries WHERE replayed_at IS NOT NULL);
UPDATE outstanding SET resolution = 'dismissed'
WHERE status = 'dead_letter' AND resolution IS NULL AND endpoint_key IN (SELECT key FROM endpoints WHERE sealed IS NULL);
CREATE INDEX unresolved_by_tenant ON outstanding (tenant, id) WHERE status = 'dead_letter' AND resolution IS NULL;
CREATE INDEX unresolved_by_id ON outstanding (id) WHERE status = 'dead_letter' AND resolution IS NULL;

-- A dead letter that is retried has its id here, and so goes ahead of the rest of its group.
ALTER TABLE turns ADD COLUMN place uuid NOT NULL DEFAULT {{if sqlite}}x{{end}}'ffffffffffffffffffffffffffffffff';
DROP INDEX {{if postgres}}{{schema}}.{{end}}turns_in_line;
CREATE INDEX turns_in_order ON turns (endpoint_key, ordering_key, place, seq);

-- Set only on a success. Its index finds an endpoint's successes behind any backlog.
ALTER TABLE attempts ADD COLUMN succeeded_for uuid;
UPDATE attempts SET succeeded_for = d.endpoint_key FROM deliveries d WHERE d.id = attempts.delivery_id AND attempts.error_code = '';
CREATE INDEX attempts_succeeded ON attempts (succeeded_for, delivery_id) WHERE succeeded_for IS NOT NULL;

ALTER TABLE endpoint_health ADD COLUMN in_outage boolean NOT NULL DEFAULT false;
ALTER TABLE endpoint_health ADD COLUMN outage bytea; -- JSON: the one that is open, or else the last
CREATE INDEX endpoints_in_trouble ON endpoint_health (endpoint_key) WHERE failing_since IS NOT NULL OR in_outage;

ALTER TABLE notices ADD COLUMN data bytea; -- JSON, unless it is read from the subject

-- Whether the rows that a job works on have been written to job_items.
ALTER TABLE jobs ADD COLUMN listed boolean NOT NULL DEFAULT false;
ALTER TABLE jobs ADD COLUMN confirmed_at bigint;

-- The rows that a job has yet to work on, a step's worth in each part.
CREATE TABLE job_items (
    job_id uuid NOT NULL,
    part   integer NOT NULL,
    items  bytea NOT NULL,
    PRIMARY KEY (job_id, part)
);

-- The calls that were made with an idempotency key, other than publishes.
CREATE TABLE keyed_calls (
    tenant          {{name}} NOT NULL,
    idempotency_key {{name}} NOT NULL,
    id              uuid NOT NULL,
    sealed          bytea NOT NULL, -- a digest of the request, and then its answer once there is one
    PRIMARY KEY (tenant, idempotency_key)
);
CREATE INDEX keyed_calls_by_age ON keyed_calls (id);

-- asynqmon's charts show days.
INSERT INTO tallies (tenant, period, starts_at, series, total)
SELECT tenant, 86400000, starts_at - starts_at % 86400000, series, sum(total) FROM tallies
WHERE tenant = '*' AND period = 3600000 GROUP BY tenant, starts_at - starts_at % 86400000, series;

{{if postgres}}ANALYZE {{schema}}.events, {{schema}}.event_labels, {{schema}}.outstanding, {{schema}}.attempts;{{end}}
