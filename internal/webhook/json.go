package webhook

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/recapito-dev/recapito/wire"
)

// Verbatim lets an event's data through as it was written: with lone surrogates, repeated names
// and its own escapes.
var Verbatim = json.JoinOptions(
	jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), jsontext.PreserveRawStrings(true))

var strict = json.JoinOptions(Verbatim, json.RejectUnknownMembers(true))

// Decode reads a request's JSON into target, and words any fault for the person who sent it.
func Decode(body []byte, target any) error {
	if !utf8.Valid(body) {
		return Invalid("body", "is not valid UTF-8; save or encode it as UTF-8")
	}
	err := json.Unmarshal(body, target, strict)
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		line := 1 + bytes.Count(body[:min(int(syntax.ByteOffset), len(body))], []byte("\n"))
		return Invalid(fieldAt(syntax.JSONPointer), "is not valid JSON at line %d, byte %d: %v", line, syntax.ByteOffset, syntax.Err)
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return Invalid("body", "%v", err)
	}
	field := fieldAt(semantic.JSONPointer)
	if errors.Is(err, json.ErrUnknownName) {
		return Invalid(field, "is not a known field; remove it, or check its spelling and letter case")
	}
	if semantic.Err != nil && semantic.GoType == reflect.TypeFor[wire.Time]() {
		return Invalid(field, "%v", semantic.Err)
	}
	return Invalid(field, "must be %s", jsonKind(semantic.GoType))
}

// fieldAt writes /events/2/type as events[2].type.
func fieldAt(pointer jsontext.Pointer) string {
	var path strings.Builder
	for token := range pointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			fmt.Fprintf(&path, "[%s]", token)
		} else {
			path.WriteString("." + token)
		}
	}
	if path.Len() == 0 {
		return "body"
	}
	return Excerpt(strings.TrimPrefix(path.String(), "."), 100)
}

func jsonKind(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string, in quotes"
	case reflect.Bool:
		return "true or false, without quotes"
	case reflect.Int, reflect.Int64:
		return "a whole number of ordinary size, without quotes"
	case reflect.Float64:
		return "a number, without quotes"
	case reflect.Slice:
		return "an array"
	default:
		return "an object"
	}
}

// maxDepth is well under what JSON parsers take, so data still parses inside an envelope or a page.
const maxDepth = 500

// checkDepth takes valid JSON.
func checkDepth(field string, value []byte, maxDepth int) error {
	if bytes.Count(value, []byte("{"))+bytes.Count(value, []byte("[")) <= maxDepth {
		return nil
	}
	depth, inString := 0, false
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c == '"':
			inString = !inString
		case inString:
			if c == '\\' {
				i++
			}
		case c == '{' || c == '[':
			if depth++; depth > maxDepth {
				return Invalid(field, "is nested more than %d levels deep; flatten it", maxDepth)
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	return nil
}

// appendString appends text as a JSON string. The only error is invalid UTF-8, which it replaces.
func appendString(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text)
	return out
}

// EncodeLabels writes labels as a JSON object, sorted by name.
func EncodeLabels(labels map[string]string) []byte {
	if len(labels) == 0 {
		return []byte("{}")
	}
	out := []byte{'{'}
	for i, name := range slices.Sorted(maps.Keys(labels)) {
		if i > 0 {
			out = append(out, ',')
		}
		out = member(appendString(out, name), ":", labels[name])
	}
	return append(out, '}')
}
