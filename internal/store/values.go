package store

import (
	"fmt"
	"slices"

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

func setOf(ids []webhook.ID) map[webhook.ID]bool {
	set := make(map[webhook.ID]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}

// keepOnly returns those of the values whose ids are wanted.
func keepOnly[T any](values []T, wanted []webhook.ID, id func(T) webhook.ID) []T {
	set := setOf(wanted)
	return slices.DeleteFunc(slices.Clone(values), func(value T) bool { return !set[id(value)] })
}
