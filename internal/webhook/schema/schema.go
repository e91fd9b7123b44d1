// Package schema checks an event's data against a JSON Schema, at a bounded cost.
package schema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Schema is safe for concurrent use.
type Schema struct {
	root *jsonschema.Schema
	// MaxDepth is how deeply nested the data may be, if the schema refers to itself in a way that makes depth costly. Zero is any.
	MaxDepth int
}

// Misfit is the first place in a value that does not fit a schema.
type Misfit struct {
	At      jsontext.Pointer
	Problem string
}

func (m *Misfit) Error() string { return m.Problem }

type noLoader struct{}

func (noLoader) Load(string) (any, error) { return nil, errors.ErrUnsupported }

// decode gives numbers as float64. The validator would work out a number such as 1e999999 digit by digit.
func decode(text []byte) (value any, err error) {
	err = json.Unmarshal(text, &value, jsontext.AllowInvalidUTF8(true))
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		return nil, &Misfit{semantic.JSONPointer, "is a number too large to be checked"}
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && errors.Is(err, jsontext.ErrDuplicateName) {
		return nil, &Misfit{syntax.JSONPointer, "is given twice, so receivers may read either value"}
	}
	return value, err
}

// Compile reads a schema of any draft, by default 2020-12. It follows no reference out of it.
func Compile(text []byte) (*Schema, error) {
	const address = "https://schema.invalid/schema.json"
	document, err := decode(text)
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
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

// Check takes valid JSON, and returns a *Misfit if that does not fit.
func (s *Schema) Check(data []byte) error {
	value, err := decode(data)
	if err == nil {
		err = s.root.Validate(value)
	}
	return misfitOf(err)
}

var english = message.NewPrinter(language.English)

// misfitOf follows the causes to the deepest place, and of those the first by name. So the same data always gets the same answer.
func misfitOf(err error) error {
	failure, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	leaf := deepestCause(failure)
	var at jsontext.Pointer
	for _, token := range leaf.InstanceLocation {
		at = at.AppendToken(token)
	}
	if missing, ok := leaf.ErrorKind.(*kind.Required); ok {
		return &Misfit{at.AppendToken(missing.Missing[0]), "is required"}
	}
	return &Misfit{at, fmt.Sprintf("%.200s", leaf.ErrorKind.LocalizedString(english))}
}

func deepestCause(failure *jsonschema.ValidationError) *jsonschema.ValidationError {
	deepest := failure
	for i, cause := range failure.Causes {
		leaf := deepestCause(cause)
		if i == 0 || cmp.Or(len(deepest.InstanceLocation)-len(leaf.InstanceLocation), slices.Compare(leaf.InstanceLocation, deepest.InstanceLocation)) < 0 {
			deepest = leaf
		}
	}
	return deepest
}
