// Package template renders an endpoint's bodyTemplate: JSON with {{placeholders}}.
package template

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const (
	maxTemplateBytes = 64 << 10
	maxPlaceholders  = 200
	maxRenderedBytes = 4 << 20
)

var placeholder = regexp.MustCompile(`\{\{\s*(.*?)\s*\}\}`)

// Template is a body template cut at its placeholders: each piece's literal JSON is followed by its value.
type Template struct {
	pieces   []piece
	size     int
	dataUses int
}

type piece struct {
	literal  []byte
	value    func(Values) string // raw JSON, or empty when it is missing; nil after the last literal
	inString bool
}

// Parse returns an error that can follow the field's name.
func Parse(source []byte) (*Template, error) {
	if len(source) > maxTemplateBytes {
		return nil, fmt.Errorf("is %d bytes; the limit is 64 KiB", len(source))
	}
	compact := jsontext.Value(bytes.Clone(source))
	if err := compact.Compact(); err != nil {
		return nil, fmt.Errorf("is not valid JSON: %w", err)
	}
	t := &Template{pieces: []piece{{}}, size: len(compact)}
	decoder, copied := jsontext.NewDecoder(bytes.NewReader(compact), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)), 0
	for int(decoder.InputOffset()) < len(compact) {
		start := int(decoder.InputOffset())
		token, err := decoder.ReadToken()
		if err != nil {
			return nil, fmt.Errorf("is not valid JSON: %w", err)
		}
		if token.Kind() != '"' || !placeholder.MatchString(token.String()) {
			continue
		}
		end := int(decoder.InputOffset())
		t.write(compact[copied : start+bytes.IndexByte(compact[start:], '"')]...)
		if err := t.addString(token.String(), bytes.HasPrefix(compact[end:], []byte(":"))); err != nil {
			return nil, err
		}
		copied = end
	}
	t.write(compact[copied:]...)
	return t, nil
}

func (t *Template) write(literal ...byte) {
	last := &t.pieces[len(t.pieces)-1]
	last.literal = append(last.literal, literal...)
}

// addString adds a string that holds placeholders. A member's name stays a string whatever fills it.
func (t *Template) addString(text string, isName bool) error {
	matches := placeholder.FindAllStringSubmatchIndex(text, -1)
	if first := matches[0]; !isName && first[0] == 0 && first[1] == len(text) {
		return t.addValue(text[first[2]:first[3]], false)
	}
	t.write('"')
	copied := 0
	for _, m := range matches {
		t.write(escape(text[copied:m[0]])...)
		if err := t.addValue(text[m[2]:m[3]], true); err != nil {
			return err
		}
		copied = m[1]
	}
	t.write(append(escape(text[copied:]), '"')...)
	return nil
}

func (t *Template) addValue(path string, inString bool) error {
	if len(t.pieces) > maxPlaceholders {
		return fmt.Errorf("has more than %d placeholders", maxPlaceholders)
	}
	last := &t.pieces[len(t.pieces)-1]
	if last.value, last.inString = lookup(path), inString; last.value == nil {
		return fmt.Errorf("{{%.60s}} is not a known path; use data, labels, event.id, event.type, event.createdAt, delivery.id, endpoint.id or tenantId", path)
	}
	if strings.HasPrefix(path, "data") {
		t.dataUses++
	}
	t.pieces = append(t.pieces, piece{})
	return nil
}

// quote replaces invalid UTF-8, which is its only error.
func quote(text string) []byte {
	quoted, _ := jsontext.AppendQuote(nil, text)
	return quoted
}

func escape(text string) []byte {
	quoted := quote(text)
	return quoted[1 : len(quoted)-1]
}

// Render fills in the placeholders.
func (t *Template) Render(v Values) ([]byte, error) {
	out := make([]byte, 0, t.size)
	for _, p := range t.pieces {
		out = append(out, p.literal...)
		if p.value == nil {
			break
		}
		switch value := p.value(v); {
		case !p.inString && value == "":
			out = append(out, "null"...)
		case !p.inString:
			out = append(out, value...)
		case strings.HasPrefix(value, `"`):
			out = append(out, value[1:len(value)-1]...)
		case value != "null":
			out = append(out, escape(value)...)
		}
		if len(out) > maxRenderedBytes {
			return nil, errors.New("bodyTemplate makes a body of more than 4 MiB from this event")
		}
	}
	return out, nil
}

// Weight is about how many bytes it renders from data of that size.
func (t *Template) Weight(dataBytes int) int {
	return min(t.size+max(t.dataUses, 1)*dataBytes, maxRenderedBytes)
}
