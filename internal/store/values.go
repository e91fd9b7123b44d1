package store

import (
	"database/sql/driver"
	"fmt"
	"time"

	"github.com/klauspost/compress/s2"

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

func (id dbID) Value() (driver.Value, error) {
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

// firstID sorts before every real ID, without being NULL.
var firstID = webhook.ID{15: 1}

func orFirst(id webhook.ID) webhook.ID {
	if id.IsZero() {
		return firstID
	}
	return id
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

// snappy scans compressed bytes straight from the driver's buffer.
type snappy []byte

func (data *snappy) ScanBytes(packed []byte) (err error) {
	*data, err = s2.Decode(nil, packed)
	return err
}

func (data *snappy) Scan(source any) error {
	packed, _ := source.([]byte)
	return data.ScanBytes(packed)
}
