-- +goose Up
{{if postgres}}SET LOCAL lock_timeout = '200ms';{{end}}

CREATE TABLE webhook_event_types (
    lower_name {{name}} PRIMARY KEY,
    version    bigint NOT NULL, -- the catalogue's, when this was stored
    document   bytea NOT NULL -- JSON
);

-- One row. It rises with each change to the catalogue.
CREATE TABLE catalogue_version (
    version bigint PRIMARY KEY
);
INSERT INTO catalogue_version VALUES (0);
