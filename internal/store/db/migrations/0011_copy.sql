-- +goose Up
{{if postgres}}SET LOCAL lock_timeout = '200ms';{{end}}

-- The embedded deployment that this one is a copy of, and how far that one had got.
ALTER TABLE deployment ADD COLUMN copied_from text NOT NULL DEFAULT '';
