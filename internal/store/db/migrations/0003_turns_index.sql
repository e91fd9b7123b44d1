-- +goose NO TRANSACTION
-- +goose Up
{{if postgres}}
-- A build that was interrupted leaves an index that is not valid.
DROP INDEX {{concurrently}} IF EXISTS {{schema}}.turns_pkey;
CREATE UNIQUE INDEX {{concurrently}} turns_pkey ON turns (delivery_id);
{{end}}
