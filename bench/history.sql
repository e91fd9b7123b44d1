-- Finished deliveries, each with its event, attempt and two labels, at even steps from a start time.
-- Of 20 endpoints, 19 are one tenant's. One delivery in 50 is a dead letter, and one type is rare.
SET search_path = recapito;
SET synchronous_commit = off;
SET work_mem = '256MB';

CREATE TEMPORARY TABLE history AS
SELECT n, at, e.tenant, e.key AS endpoint_key, e.format_id,
    (lpad(to_hex(at), 12, '0') || '70008' || substr(hash, 1, 15))::uuid AS event_key,
    (lpad(to_hex(at), 12, '0') || '70018' || substr(hash, 16, 15))::uuid AS id,
    CASE WHEN n % 50021 = 0 THEN 'rare' ELSE 'type.' || n % 11 END AS type,
    ('x' || substr(hash, 1, 6))::bit(24)::int % 50 = 0 AS dead, (n % 23)::text AS store, (n % 10007)::text AS account
FROM generate_series(1, :rows) n, LATERAL (SELECT :start + n::bigint * :step AS at, md5(n::text) AS hash) computed,
    endpoints e
WHERE e.id = 'old-' || (n + 1) % 20
ORDER BY n;

-- The data is {"total":120}, as Snappy.
INSERT INTO events (key, size, is_test, tenant, type, own_id, ordering_key, labels, trace, data)
SELECT event_key, 13, false, tenant, type, CASE WHEN n % 10 = 0 THEN 'own-' || n END, '',
    '{"account":"' || account || '","store":"' || store || '"}', '', '\x0d30'::bytea || '{"total":120}'::bytea
FROM history;

INSERT INTO deliveries (id, event_key, endpoint_key, format_id, weight, backfilled, tenant, type)
SELECT id, event_key, endpoint_key, format_id, 13, false, tenant, type FROM history;

INSERT INTO outstanding (id, endpoint_key, finished_at, weight, attempts, tenant, type, status, error_code)
SELECT id, endpoint_key, at + 5, 13, 1, tenant, type, 'dead_letter', 'HTTP_STATUS' FROM history WHERE dead;

INSERT INTO attempts (delivery_id, started_at, finished_at, number, status_code, url, response_body, error_code, error_message, succeeded_for)
SELECT id, at + 2, at + 5, 1, CASE WHEN dead THEN 500 ELSE 200 END, 'https://example.com/hooks', 'ok',
    CASE WHEN dead THEN 'HTTP_STATUS' ELSE '' END, CASE WHEN dead THEN 'the receiver answered 500' ELSE '' END, CASE WHEN NOT dead THEN endpoint_key END
FROM history;

INSERT INTO delivery_labels (label, tenant, delivery_id)
SELECT label COLLATE "C", tenant, id FROM history, LATERAL (VALUES ('store:' || store), ('account:' || account)) labels (label)
ORDER BY 1, 3;

INSERT INTO event_labels (label, tenant, event_key)
SELECT label COLLATE "C", tenant, event_key FROM history, LATERAL (VALUES ('store:' || store), ('account:' || account)) labels (label)
ORDER BY 1, 2, 3;
