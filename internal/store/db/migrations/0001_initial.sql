-- +goose Up
-- Times are Unix milliseconds. A uuid is version 7, so it also gives its row's creation time.
-- There are no foreign keys: each would cost a lookup and a row lock for every delivery.

CREATE TABLE deployment (
    id    uuid PRIMARY KEY,
    epoch uuid NOT NULL, -- only tasks of this epoch can be claimed
    seal  bytea -- the fingerprint of the encryption key
);

CREATE TABLE tenants (
    id         {{name}} PRIMARY KEY,
    version    uuid NOT NULL, -- replaced whenever an endpoint or a named secret changes
    created_at bigint NOT NULL
);

CREATE TABLE api_keys (
    id         uuid PRIMARY KEY,
    tenant     {{name}} NOT NULL,
    name       text NOT NULL,
    hash       bytea NOT NULL UNIQUE,
    scopes     text NOT NULL,
    expires_at bigint
);
CREATE INDEX api_keys_by_tenant ON api_keys (tenant, id);

CREATE TABLE secrets (
    tenant     {{name}} NOT NULL,
    name       {{name}} NOT NULL,
    sealed     bytea NOT NULL,
    updated_at bigint NOT NULL,
    PRIMARY KEY (tenant, name)
);

-- A deleted endpoint keeps its row, without its settings, so that the log can still name it.
CREATE TABLE endpoints (
    key       uuid PRIMARY KEY,
    tenant    {{name}} NOT NULL,
    id        {{name}} NOT NULL,
    version   bigint NOT NULL,
    format_id uuid NOT NULL,
    sealed    bytea -- null once deleted
);
CREATE UNIQUE INDEX endpoints_live ON endpoints (tenant, id) WHERE sealed IS NOT NULL;
CREATE INDEX endpoints_by_tenant ON endpoints (tenant, key);

CREATE TABLE formats (
    id           uuid PRIMARY KEY,
    endpoint_key uuid NOT NULL,
    profile      text NOT NULL,
    template     bytea
);
CREATE INDEX formats_by_endpoint ON formats (endpoint_key);

CREATE TABLE endpoint_health (
    endpoint_key    uuid PRIMARY KEY,
    recent          bigint NOT NULL,
    failures        bigint NOT NULL,
    failing_since   bigint,
    last_success_at bigint,
    waiting_for     text NOT NULL
);

CREATE TABLE filter_errors (
    endpoint_key uuid PRIMARY KEY,
    total        bigint NOT NULL,
    last_error   text NOT NULL
);

CREATE TABLE events (
    key             uuid NOT NULL,
    deliver_at      bigint,
    size            integer NOT NULL, -- of data before compression
    is_test         boolean NOT NULL,
    tenant          {{name}} NOT NULL,
    type            text NOT NULL,
    own_id          {{name}},
    idempotency_key {{name}},
    digest          bytea, -- of its content, if it has one of those two
    ordering_key    {{name}} NOT NULL,
    labels          text,
    trace           text NOT NULL,
    data            bytea NOT NULL, -- Snappy
    PRIMARY KEY (tenant, key)
);
CREATE UNIQUE INDEX events_by_own_id ON events (tenant, own_id) WHERE own_id IS NOT NULL;
CREATE UNIQUE INDEX events_by_idempotency_key ON events (tenant, idempotency_key) WHERE idempotency_key IS NOT NULL;
{{if postgres}}ALTER TABLE events ALTER data SET STORAGE EXTERNAL;{{end}}

-- The log. An attempt never writes here, since a new version of a row would go into every index again.
CREATE TABLE deliveries (
    id           uuid PRIMARY KEY,
    event_key    uuid NOT NULL,
    endpoint_key uuid NOT NULL,
    format_id    uuid NOT NULL,
    replay_of    uuid,
    replayed_at  bigint,
    weight       integer NOT NULL,
    backfilled   boolean NOT NULL,
    tenant       {{name}} NOT NULL,
    type         {{name}} NOT NULL -- in lower case
);
CREATE INDEX deliveries_by_tenant ON deliveries (tenant, id);
CREATE INDEX deliveries_by_endpoint ON deliveries (endpoint_key, id);
CREATE INDEX deliveries_by_event ON deliveries (event_key, endpoint_key);
CREATE INDEX deliveries_by_type ON deliveries (type, tenant, id);
CREATE INDEX deliveries_replayed ON deliveries (id) WHERE replayed_at IS NOT NULL;

-- The state of each delivery that has not succeeded. Success deletes the row.
CREATE TABLE outstanding (
    id            uuid PRIMARY KEY,
    endpoint_key  uuid NOT NULL,
    due_at        bigint, -- null once finished; the greatest bigint while it waits its turn
    finished_at   bigint, -- when its last attempt ended, or it was ended without one
    weight        integer NOT NULL,
    attempts      integer NOT NULL DEFAULT 0,
    crashes       integer NOT NULL DEFAULT 0, -- workers that died holding its next attempt
    last_chance   boolean NOT NULL DEFAULT false,
    tenant        {{name}} NOT NULL,
    type          {{name}} NOT NULL,
    status        {{name}} NOT NULL,
    ordering_key  {{name}}, -- null unless its endpoint was ordered
    error_code    {{name}},
    error_message text -- only when it ended without an attempt
){{if postgres}} WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = false){{end}};
CREATE INDEX outstanding_unfinished ON outstanding (endpoint_key, due_at, id) WHERE due_at IS NOT NULL;
-- Its condition always holds. It keeps a lookup by id alone from scanning this index, which looks as cheap while the table is empty.
CREATE INDEX outstanding_by_status ON outstanding (status, tenant, id){{if postgres}} WHERE tenant <> ''{{end}};
CREATE INDEX outstanding_by_error ON outstanding (error_code, tenant, id) WHERE error_code IS NOT NULL;
CREATE INDEX troubled_by_status ON outstanding (status, id) WHERE status <> 'pending';
CREATE INDEX troubled_by_endpoint ON outstanding (endpoint_key, status, id) WHERE status <> 'pending';
CREATE INDEX troubled_by_type ON outstanding (type, status, tenant, id) WHERE status <> 'pending';

CREATE TABLE delivery_labels (
    label       {{name}} NOT NULL, -- name:value
    tenant      {{name}} NOT NULL,
    delivery_id uuid NOT NULL,
    PRIMARY KEY (label, delivery_id, tenant)
){{if sqlite}} WITHOUT ROWID{{end}};

CREATE TABLE attempts (
    delivery_id   uuid NOT NULL,
    started_at    bigint NOT NULL,
    finished_at   bigint NOT NULL,
    number        integer NOT NULL,
    status_code   integer NOT NULL, -- 0 without a response
    url           text NOT NULL,
    response_body text NOT NULL,
    error_code    text NOT NULL,
    error_message text NOT NULL,
    PRIMARY KEY (delivery_id, number)
){{if sqlite}} WITHOUT ROWID{{end}};

-- The unfinished deliveries of ordered endpoints, in the order accepted.
CREATE TABLE turns (
    seq          {{if postgres}}bigint GENERATED ALWAYS AS IDENTITY{{else}}integer PRIMARY KEY{{end}},
    due_at       bigint NOT NULL,
    delivery_id  uuid NOT NULL UNIQUE,
    endpoint_key uuid NOT NULL,
    ordering_key {{name}} NOT NULL
);
CREATE INDEX turns_in_line ON turns (endpoint_key, ordering_key, seq);

CREATE TABLE workers (
    id          uuid PRIMARY KEY,
    beats       bigint NOT NULL,
    concurrency integer NOT NULL
);

-- A worker's hold on the attempts of one task.
CREATE TABLE claims (
    task    uuid PRIMARY KEY,
    run     uuid NOT NULL,
    worker  uuid NOT NULL,
    tickets bytea NOT NULL
);

-- Notices to publish, written in the same commit as their cause.
CREATE TABLE notices (
    id      uuid PRIMARY KEY,
    tenant  {{name}} NOT NULL,
    type    text NOT NULL,
    subject uuid NOT NULL
);

CREATE TABLE jobs (
    id      uuid PRIMARY KEY,
    tenant  {{name}} NOT NULL,
    kind    text NOT NULL,
    status  text NOT NULL,
    params  bytea NOT NULL,
    reached uuid, -- the last row worked on
    total   bigint NOT NULL,
    done    bigint NOT NULL
);
CREATE INDEX jobs_running ON jobs (id) WHERE status = 'running';

-- Counts of attempts for the console's charts, by the minute and by the hour.
CREATE TABLE tallies (
    tenant    {{name}} NOT NULL, -- or * for all
    period    bigint NOT NULL,
    starts_at bigint NOT NULL,
    series    integer NOT NULL,
    total     bigint NOT NULL,
    PRIMARY KEY (tenant, period, starts_at, series)
){{if sqlite}} WITHOUT ROWID{{end}};
