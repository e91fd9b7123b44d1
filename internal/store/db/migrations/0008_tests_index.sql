-- +goose NO TRANSACTION
-- +goose Up
-- A build that was interrupted leaves an index that is not valid.
DROP INDEX {{if postgres}}{{concurrently}} IF EXISTS {{schema}}.{{else}}IF EXISTS {{end}}outstanding_tests;
-- Finds the tests of an endpoint that is off, behind any backlog.
CREATE INDEX {{if postgres}}{{concurrently}} {{end}}outstanding_tests ON outstanding (endpoint_key) WHERE type = 'webhook.test' AND status = 'pending';
