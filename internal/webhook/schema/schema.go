// Package schema checks an event's data against a JSON Schema, at a bounded cost.
package schema

import (
	"bytes"
	"cmp"
	stdjson "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Schema is safe for concurrent use.
type Schema struct {
	root *jsonschema.Schema
	// MaxDepth is how deeply nested the data may be, if the schema refers to itself in a way that makes depth costly. Zero is any.
	MaxDepth int
}

type noLoader struct{}

func (noLoader) Load(string) (any, error) { return nil, errors.ErrUnsupported }

// A float64 holds 15 digits. Longer whole numbers, such as ids, are kept as text, up to maxDigits.
const exactDigits, maxDigits = 15, 40

var keepLongNumbers = json.WithUnmarshalers(json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, value *any) error {
	if decoder.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	text, err := decoder.ReadValue()
	if err == nil && len(text) <= maxDigits && !bytes.ContainsAny(text, ".eE") {
		*value = stdjson.Number(text)
	} else if err == nil {
		*value, err = strconv.ParseFloat(string(text), 64)
	}
	return err
}))

func hasLongNumber(text []byte) bool {
	digits := 0
	for _, c := range text {
		if digits++; c < '0' || c > '9' {
			digits = 0
		} else if digits > exactDigits {
			return true
		}
	}
	return false
}

// decode gives other numbers as float64. The validator would work out one such as 1e999999 digit by digit.
func decode(text []byte) (value any, err error) {
	options := []json.Options{jsontext.AllowInvalidUTF8(true)}
	if hasLongNumber(text) { // this option slows all of the decoding
		options = append(options, keepLongNumbers)
	}
	err = json.Unmarshal(text, &value, options...)
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		return nil, &Misfit{semantic.JSONPointer, "is a number too large to be checked"}
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && errors.Is(err, jsontext.ErrDuplicateName) {
		return nil, &Misfit{syntax.JSONPointer, "is given twice, so receivers may read either value"}
	}
	return value, err
}

// Compile reads a schema of any draft, by default 2020-12. It follows no reference out of it.
// Unless the schema is to be enforced, a pattern that cannot be matched in linear time is taken to match everything.
func Compile(text []byte, enforced bool) (*Schema, error) {
	const address = "https://schema.invalid/schema.json"
	document, err := decode(text)
	if err := cmp.Or(err, checkShape(document, new(int))); err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseRegexpEngine(func(pattern string) (jsonschema.Regexp, error) { return compilePattern(pattern, enforced) })
	compiler.UseLoader(noLoader{})
	if err := compiler.AddResource(address, document); err != nil {
		return nil, err
	}
	root, err := compiler.Compile(address)
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		return nil, misfitOf(invalid.Err)
	} else if _, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return nil, errors.New("refers to another document, which is never fetched; copy that into $defs, or for $schema name a published draft")
	} else if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), address, ""))
	}
	s := &Schema{root: root}
	s.MaxDepth, err = affordableDepth(root)
	return s, err
}

var unicodeEscape = regexp.MustCompile(`\\\\|\\u([[:xdigit:]]{4})`)

func compilePattern(pattern string, enforced bool) (jsonschema.Regexp, error) {
	compiled, err := regexp.Compile(unicodeEscape.ReplaceAllStringFunc(pattern, func(escape string) string {
		if digits, ok := strings.CutPrefix(escape, `\u`); ok {
			return `\x{` + digits + "}"
		}
		return escape
	}))
	switch {
	case err == nil:
		return compiled, nil
	case enforced:
		return nil, errors.New("one that is enforced has no lookahead, backreference or count over 1000")
	}
	return regexp.MustCompile(""), nil
}

// Check takes valid JSON, and returns a *Misfit if that does not fit.
func (s *Schema) Check(data []byte) error {
	value, err := decode(data)
	if err == nil {
		err = s.root.Validate(value)
	}
	return misfitOf(err)
}
