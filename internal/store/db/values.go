package db

import (
	sqldriver "database/sql/driver"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/recapito-dev/recapito/internal/webhook"
)

// dbID is a uuid in PostgreSQL and 16 bytes in SQLite. The zero ID is NULL.
type dbID webhook.ID

func (id dbID) UUIDValue() (pgtype.UUID, error) {
	return pgtype.UUID{Bytes: id, Valid: id != dbID{}}, nil
}

func (id *dbID) ScanUUID(value pgtype.UUID) error {
	*id = value.Bytes
	return nil
}

func (id dbID) Value() (sqldriver.Value, error) {
	if id == (dbID{}) {
		return nil, nil
	}
	return id[:], nil
}

func (id *dbID) Scan(source any) error {
	bytes, _ := source.([]byte)
	*id = dbID{}
	copy(id[:], bytes)
	return nil
}

// millis scans a time from Unix milliseconds. NULL is the zero time.
type millis time.Time

func (t *millis) Scan(source any) error {
	switch value := source.(type) {
	case nil:
		*t = millis{}
	case int64:
		*t = millis(time.UnixMilli(value))
	default:
		return fmt.Errorf("a time is stored as %T", source)
	}
	return nil
}

func toMillis(t time.Time) pgtype.Int8 { return pgtype.Int8{Int64: t.UnixMilli(), Valid: !t.IsZero()} }
