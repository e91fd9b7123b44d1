-- +goose Up
{{if postgres}}SET LOCAL lock_timeout = '200ms';{{end}}

-- Console sessions that were signed out of, until they would have expired.
CREATE TABLE ended_sessions (
    id         uuid PRIMARY KEY,
    expires_at bigint NOT NULL
);

-- How far each file of events has been sent.
CREATE TABLE uploads (
    tenant     {{name}} NOT NULL,
    id         {{name}} NOT NULL,
    first_line {{name}} NOT NULL, -- a hash
    progress   text NOT NULL, -- JSON
    updated_at bigint NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX uploads_by_first_line ON uploads (tenant, first_line, updated_at, id);

-- The first key of the deployment's advisory locks. One that exists keeps the key that its running processes use.
ALTER TABLE deployment ADD COLUMN lock_space integer NOT NULL DEFAULT 1919247201;

-- The retentions that a process was last given, in milliseconds.
ALTER TABLE deployment ADD COLUMN retention bigint NOT NULL DEFAULT 0;
ALTER TABLE deployment ADD COLUMN dead_letter_retention bigint NOT NULL DEFAULT 0;

INSERT INTO deployment (id, epoch, lock_space)
SELECT {{newID}}, {{newID}}, {{if postgres}}floor(random() * 1919247201){{else}}0{{end}} WHERE NOT EXISTS (SELECT 1 FROM deployment);
