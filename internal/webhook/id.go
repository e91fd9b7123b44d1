// Package webhook holds Recapito's nouns and its pure rules: validation, matching, wire profiles
// and the retry decision. It does no I/O.
package webhook

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"strings"
	"time"

	"github.com/google/uuid"
)

// ID is a version 7 UUID. It sorts by the time it was made, so one index serves lookups,
// newest-first pages and time ranges.
type ID [16]byte

// LastID sorts after every other ID.
var LastID = ID(uuid.Max)

// NewID returns an ID greater than any that this process has made. The standard library's would not be, after the clock is set back.
func NewID() ID { return ID(uuid.Must(uuid.NewV7())) }

// FirstIDAt sorts before every ID made at t or later.
func FirstIDAt(t time.Time) ID {
	var id ID
	binary.BigEndian.PutUint64(id[:], uint64(max(t.UnixMilli(), 0))<<16)
	return id
}

// ParseID reads a UUID.
func ParseID(text string) (ID, bool) {
	id, err := uuid.Parse(text)
	return ID(id), err == nil
}

// ParsePrefixedID reads what Prefixed wrote. Anything else gives the zero ID, which names no row.
func ParsePrefixedID(prefix, text string) ID {
	if digits, ok := strings.CutPrefix(text, prefix); ok {
		if id, ok := ParseID(digits); ok {
			return id
		}
	}
	return ID{}
}

func (id ID) String() string { return uuid.UUID(id).String() }

// Prefixed writes id in the style of evt_0192….
func (id ID) Prefixed(prefix string) string { return prefix + hex.EncodeToString(id[:]) }

// Time is when id was made, to the millisecond.
func (id ID) Time() time.Time { return time.UnixMilli(int64(binary.BigEndian.Uint64(id[:]) >> 16)) }

// IsZero reports whether id is unset.
func (id ID) IsZero() bool { return id == ID{} }

// Compare orders IDs as the database does.
func (id ID) Compare(other ID) int { return bytes.Compare(id[:], other[:]) }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return uuid.UUID(id).MarshalText() }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error { return (*uuid.UUID)(id).UnmarshalText(text) }
