package store

import (
	"fmt"

	"github.com/klauspost/compress/s2"

	"github.com/recapito-dev/recapito/internal/webhook"
)

// firstID sorts before every real ID, without being NULL.
var firstID = webhook.ID{15: 1}

func orFirst(id webhook.ID) webhook.ID {
	if id.IsZero() {
		return firstID
	}
	return id
}

// packedData scans an event's compressed data straight from the driver's buffer. Damage fails that event alone.
type packedData webhook.Event

func (e *packedData) ScanBytes(packed []byte) (err error) {
	if e.Data, err = s2.Decode(nil, packed); err != nil {
		e.Data, e.Damage = []byte("null"), fmt.Errorf("the event's stored data cannot be read: %w", err)
	}
	return nil
}

func (e *packedData) Scan(source any) error {
	packed, _ := source.([]byte)
	return e.ScanBytes(packed)
}

func itself[T any](value T) T { return value }
