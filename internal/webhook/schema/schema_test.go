package schema

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheckNamesTheRealFault(t *testing.T) {
	const (
		anyJSON = `{"anyOf":[{"type":"number"},{"type":"array","items":{"$ref":"#"}},{"type":"object","additionalProperties":{"$ref":"#"}}]}`
		tree    = `{"anyOf":[{"properties":{"a":{"$ref":"#"}}},{"properties":{"b":{"$ref":"#"}}},{"properties":{"c":{"$ref":"#"}}}]}`
		payment = `{"oneOf":[{"properties":{"kind":{"const":"card"}},"required":["last4"]},{"properties":{"kind":{"const":"bank"},"sort":{"type":"string"}}}]}`
	)
	for _, c := range []struct{ schema, data, want string }{
		{anyJSON, strings.Repeat(`[{"a":`, 50) + "1" + strings.Repeat("}]", 50), ""},
		{tree, `{"a":{"b":{}}}`, ""},
		{payment, `{"kind":"bank","sort":1}`, "/sort got number, want string"},
		{payment, `{"kind":"card"}`, "/last4 is required"},
		{`{"anyOf":[{"type":"null"},{"type":"string","maxLength":2}]}`, `"long"`, " maxLength: got 4, want 2"},
		{`{"uniqueItems":true}`, `[1234567890123456789,1234567890123456790]`, ""},
		{`{"maximum":9223372036854775807}`, `9223372036854775808`, " must be at most 9223372036854775807"},
		{`{"exclusiveMinimum":0.5}`, `0.5`, " must be more than 0.5"},
		{`{"type":"number"}`, `1e999999`, " is a number too large to be checked"},
		{`{"pattern":"^[\\u0061-\\u007a]+$"}`, `"abc"`, ""},
		{`{"additionalProperties":false}`, `{"z":1,"x":1,"y":1}`, "/x is not a known field"},
	} {
		s, err := Compile([]byte(c.schema), true)
		require.NoError(t, err, c.schema)
		require.Zero(t, s.MaxDepth, c.schema)
		got := ""
		if misfit, ok := errors.AsType[*Misfit](s.Check([]byte(c.data))); ok {
			got = string(misfit.At) + " " + misfit.Problem
		}
		require.Equal(t, c.want, got, c.schema)
	}
}

func TestCompileRefusesWhatHasNoBound(t *testing.T) {
	for schema, want := range map[string]string{
		`{"$dynamicAnchor":"a"}`: "$ref",
		`{"prefixItems":[{}` + strings.Repeat(",{}", maxSubschemas) + `]}`: "subschemas",
		`{"pattern":"^(?!a)"}`: "lookahead",
	} {
		_, err := Compile([]byte(schema), true)
		require.ErrorContains(t, err, want)
	}
	_, err := Compile([]byte(`{"pattern":"^(?!a)"}`), false)
	require.NoError(t, err, "a schema that only describes may have any pattern")

	doubling, err := Compile([]byte(`{"allOf":[{"properties":{"a":{"$ref":"#"}}},{"additionalProperties":{"$ref":"#"}}]}`), true)
	require.NoError(t, err)
	require.Equal(t, 8, doubling.MaxDepth)
}
