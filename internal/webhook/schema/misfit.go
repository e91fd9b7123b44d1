package schema

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Misfit is the first place in a value that does not fit a schema.
type Misfit struct {
	At      jsontext.Pointer
	Problem string
}

func (m *Misfit) Error() string { return m.Problem }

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
	switch fault := leaf.ErrorKind.(type) {
	case *kind.Required:
		return &Misfit{at.AppendToken(fault.Missing[0]), "is required"}
	case *kind.AdditionalProperties:
		return &Misfit{at.AppendToken(slices.Min(fault.Properties)), "is not a known field"}
	case *kind.Minimum:
		return &Misfit{at, "must be at least " + digits(fault.Want)}
	case *kind.Maximum:
		return &Misfit{at, "must be at most " + digits(fault.Want)}
	case *kind.ExclusiveMinimum:
		return &Misfit{at, "must be more than " + digits(fault.Want)}
	case *kind.ExclusiveMaximum:
		return &Misfit{at, "must be less than " + digits(fault.Want)}
	}
	return &Misfit{at, fmt.Sprintf("%.250s", leaf.ErrorKind.LocalizedString(english))}
}

func digits(n *big.Rat) string {
	places, _ := n.FloatPrec() // it was written in decimal, so it is exact
	return n.FloatString(places)
}

func deepestCause(failure *jsonschema.ValidationError) *jsonschema.ValidationError {
	deepest, causes := failure, failure.Causes
	switch failure.ErrorKind.(type) {
	case *kind.AnyOf, *kind.OneOf:
		meant := slices.DeleteFunc(slices.Clone(causes), func(branch *jsonschema.ValidationError) bool {
			return isForOtherValues(branch, len(failure.InstanceLocation))
		})
		if len(meant) > 0 {
			causes = meant
		}
	}
	for i, cause := range causes {
		leaf := deepestCause(cause)
		if i == 0 || cmp.Or(len(deepest.InstanceLocation)-len(leaf.InstanceLocation), slices.Compare(leaf.InstanceLocation, deepest.InstanceLocation)) < 0 {
			deepest = leaf
		}
	}
	return deepest
}

// isForOtherValues reports whether a branch of a union wants another type, or another constant in a member.
func isForOtherValues(branch *jsonschema.ValidationError, depth int) bool {
	switch branch.ErrorKind.(type) {
	case *kind.Type:
		return len(branch.InstanceLocation) == depth
	case *kind.Const:
		return len(branch.InstanceLocation) <= depth+1
	}
	return slices.ContainsFunc(branch.Causes, func(cause *jsonschema.ValidationError) bool { return isForOtherValues(cause, depth) })
}
