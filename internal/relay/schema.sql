-- An INSERT needs only tenant_id, type and data. recapito relay publishes the row, and then deletes it.
CREATE TABLE IF NOT EXISTS recapito_outbox (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id       text NOT NULL,
    type            text NOT NULL,
    data            json NOT NULL,
    event_id        text,
    labels          jsonb,
    ordering_key    text,
    idempotency_key text,
    deliver_at      timestamptz,
    created_at      timestamptz NOT NULL DEFAULT now(),
    -- With id, it is the idempotency key of a row that has none.
    nonce           uuid NOT NULL DEFAULT gen_random_uuid(),
    -- Why the row was set aside. Make it null to have the row tried again.
    error           text
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);

CREATE INDEX IF NOT EXISTS recapito_outbox_waiting ON recapito_outbox (id) WHERE error IS NULL;

-- Without compression, the relay can tell a row's size before it reads the row.
ALTER TABLE recapito_outbox ALTER data SET STORAGE EXTERNAL;
