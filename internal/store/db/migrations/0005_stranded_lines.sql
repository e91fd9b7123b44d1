-- +goose Up
{{if postgres}}
SET TRANSACTION ISOLATION LEVEL READ COMMITTED;

-- Under repeatable read, schema 1's release could leave the first delivery of a line waiting for its turn for ever.
UPDATE outstanding SET due_at = head.due_at
FROM (SELECT DISTINCT ON (endpoint_key, ordering_key) delivery_id, due_at FROM turns ORDER BY endpoint_key, ordering_key, seq) head
WHERE outstanding.id = head.delivery_id AND outstanding.due_at = 9223372036854775807;
{{end}}
