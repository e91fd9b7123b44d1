package filter

import (
	"bytes"
	"encoding/json/jsontext"
	"math"
	"strconv"

	"cel.dev/cel-go/cel"
)

// Input shows an event to filters, one at a time. Its data is parsed only if one asks, and then once.
type Input struct {
	Type   string
	Labels map[string]string
	Data   []byte // valid JSON

	parsed any
	meter  meter
	spent  int // work that each evaluation starts with, so that a test reaches the limit sooner
}

// Parent implements cel.Activation.
func (in *Input) Parent() cel.Activation { return nil }

// ResolveName implements cel.Activation.
func (in *Input) ResolveName(name string) (any, bool) {
	switch name {
	case "event.type":
		return in.Type, true
	case "labels":
		return in.Labels, true
	case "data":
		if in.parsed == nil {
			in.parsed = readValue(jsontext.NewDecoder(bytes.NewBuffer(in.Data), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)))
		}
		return in.parsed, true
	case meterName:
		return &in.meter, true
	}
	return nil, false
}

// readValue takes valid JSON. Numbers are doubles, as CEL defines for JSON, except for whole
// ones too big for a double to tell apart.
func readValue(decoder *jsontext.Decoder) any {
	token, _ := decoder.ReadToken()
	switch token.Kind() {
	case '{':
		object := map[string]any{}
		for decoder.PeekKind() == '"' {
			name, _ := readValue(decoder).(string)
			object[name] = readValue(decoder)
		}
		_, _ = decoder.ReadToken()
		return object
	case '[':
		array := []any{}
		for kind := decoder.PeekKind(); kind != ']' && kind != 0; kind = decoder.PeekKind() {
			array = append(array, readValue(decoder))
		}
		_, _ = decoder.ReadToken()
		return array
	case '"':
		return token.String()
	case 't', 'f':
		return token.Bool()
	case '0':
		number, _ := strconv.ParseFloat(token.String(), 64)
		if math.Abs(number) >= 1<<53 {
			if whole, err := strconv.ParseInt(token.String(), 10, 64); err == nil {
				return whole
			}
		}
		return number
	}
	return nil
}
