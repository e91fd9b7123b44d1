package db

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/recapito-dev/recapito/internal/webhook"
)

// Column is one column of a bulk statement's input.
type Column struct {
	name string
	kind kind
	// It has the rows from first on.
	first, rows int
	// value gives a row's value for SQLite, and encode appends it for PostgreSQL, after its length.
	value  func(row int) any
	encode func(out []byte, row int) []byte
}

// kind is a PostgreSQL type.
type kind struct {
	name          string
	oid, arrayOID uint32
}

var (
	uuidKind   = kind{"uuid", pgtype.UUIDOID, pgtype.UUIDArrayOID}
	bigintKind = kind{"bigint", pgtype.Int8OID, pgtype.Int8ArrayOID}
	textKind   = kind{"text", pgtype.TextOID, pgtype.TextArrayOID}
	byteaKind  = kind{"bytea", pgtype.ByteaOID, pgtype.ByteaArrayOID}
	boolKind   = kind{"boolean", pgtype.BoolOID, pgtype.BoolArrayOID}
)

func newColumn[Row, T any](name string, k kind, rows []Row, get func(Row) T, value func(T) any, encode func([]byte, T) []byte) Column {
	return Column{
		name: name, kind: k, rows: len(rows),
		value:  func(row int) any { return value(get(rows[row])) },
		encode: func(out []byte, row int) []byte { return encode(out, get(rows[row])) },
	}
}

func asIs[T any](value T) any { return value }

func appendBytes[T ~string | ~[]byte](out []byte, value T) []byte {
	return append(binary.BigEndian.AppendUint32(out, uint32(len(value))), value...)
}

func appendNumber(out []byte, value int64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(out, 8), uint64(value))
}

const nullLength = 0xffffffff

// IDs is a column of ids, with NULL for a zero one.
func IDs[Row any](name string, rows []Row, get func(Row) webhook.ID) Column {
	return newColumn(name, uuidKind, rows, get, func(id webhook.ID) any { return dbID(id) }, func(out []byte, id webhook.ID) []byte {
		if id.IsZero() {
			return binary.BigEndian.AppendUint32(out, nullLength)
		}
		return appendBytes(out, id[:])
	})
}

// Times is a column of Unix milliseconds, with NULL for a zero time.
func Times[Row any](name string, rows []Row, get func(Row) time.Time) Column {
	return newColumn(name, bigintKind, rows, get, func(t time.Time) any { return toMillis(t) }, func(out []byte, t time.Time) []byte {
		if t.IsZero() {
			return binary.BigEndian.AppendUint32(out, nullLength)
		}
		return appendNumber(out, t.UnixMilli())
	})
}

// Texts is a column of text.
func Texts[Row any, T ~string](name string, rows []Row, get func(Row) T) Column {
	return newColumn(name, textKind, rows, get, func(text T) any { return string(text) }, appendBytes[T])
}

// Blobs is a column of bytes.
func Blobs[Row any](name string, rows []Row, get func(Row) []byte) Column {
	return newColumn(name, byteaKind, rows, get, asIs, appendBytes)
}

// Numbers is a column of whole numbers.
func Numbers[Row any, T int | int64](name string, rows []Row, get func(Row) T) Column {
	return newColumn(name, bigintKind, rows, func(row Row) int64 { return int64(get(row)) }, asIs, appendNumber)
}

// Flags is a column of booleans.
func Flags[Row any](name string, rows []Row, get func(Row) bool) Column {
	return newColumn(name, boolKind, rows, get, asIs, func(out []byte, set bool) []byte {
		if set {
			return appendBytes(out, "\x01")
		}
		return appendBytes(out, "\x00")
	})
}

// columnCodec has pgx send a column as a binary array. Its own encoder boxes and plans each element,
// which was a tenth of the API's time.
type columnCodec struct {
	pgtype.Codec
	// buffer is the connection's. pgx would grow a new one, step by step, for each statement.
	buffer *[]byte
}

const (
	largestKeptBuffer = 128 << 10
	usualElementBytes = 20
)

func registerColumns(types *pgtype.Map) {
	buffer := new([]byte)
	for _, k := range []kind{uuidKind, bigintKind, textKind, byteaKind, boolKind} {
		array, _ := types.TypeForOID(k.arrayOID)
		types.RegisterType(&pgtype.Type{Name: array.Name, OID: array.OID, Codec: columnCodec{array.Codec, buffer}})
	}
}

// PlanEncode takes every array for a column, since the store sends no other.
func (codec columnCodec) PlanEncode(*pgtype.Map, uint32, int16, any) pgtype.EncodePlan { return codec }

func (codec columnCodec) Encode(value any, out []byte) ([]byte, error) {
	c := value.(*Column)
	if len(out) == 0 { // the statement's first argument
		out = (*codec.buffer)[:0]
	}
	out = slices.Grow(out, c.rows*usualElementBytes) // growing step by step would leave several times that as garbage
	// Dimensions, whether there may be nulls, the elements' type, the length and the first index.
	for _, word := range []uint32{1, 1, c.kind.oid, uint32(c.rows), 1} {
		out = binary.BigEndian.AppendUint32(out, word)
	}
	for row := range c.rows {
		out = c.encode(out, c.first+row)
	}
	if cap(out) <= largestKeptBuffer {
		*codec.buffer = out
	}
	return out, nil
}
