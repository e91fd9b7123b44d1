-- +goose Up
{{if postgres}}
SET LOCAL lock_timeout = '200ms';

-- A table in a publication refuses updates and deletes unless it has a primary key.
ALTER TABLE turns DROP CONSTRAINT turns_delivery_id_key, ADD PRIMARY KEY USING INDEX turns_pkey;
{{end}}
