package schema

import (
	"errors"
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A few lines of references can make the validator visit one value 2^40 times, and it cannot be interrupted.
// So the worst case is worked out beforehand.

const (
	// maxVisits is how many subschemas may be applied to any one value.
	maxVisits = 2000
	// leastDepth is the nesting that every schema must afford, and anyDepth more than data can have.
	leastDepth, anyDepth = 6, 501
)

var errTooCostly = errors.New("would check one value against more than 2,000 subschemas, or refers to itself without end; simplify its references")

// branches are a schema's subschemas, by the value that they apply to.
type branches struct {
	same []*jsonschema.Schema
	// A member or an item meets one of oneOfThese at most, and perhaps each of allOfThese.
	oneOfThese, allOfThese []*jsonschema.Schema
}

func branchesOf(s *jsonschema.Schema) (b branches) {
	b.same = slices.Concat(s.AllOf, s.AnyOf, s.OneOf, slices.Collect(maps.Values(s.DependentSchemas)), []*jsonschema.Schema{s.Ref, s.RecursiveRef, s.Not, s.If, s.Then, s.Else})
	if s.DynamicRef != nil {
		b.same = append(b.same, s.DynamicRef.Ref)
	}
	for _, dependency := range s.Dependencies {
		b.same = append(b.same, schemasIn(dependency)...)
	}
	b.oneOfThese = slices.Concat(slices.Collect(maps.Values(s.Properties)), s.PrefixItems, schemasIn(s.Items), schemasIn(s.AdditionalItems),
		schemasIn(s.AdditionalProperties), []*jsonschema.Schema{s.Items2020, s.UnevaluatedItems, s.UnevaluatedProperties})
	b.allOfThese = append(slices.Collect(maps.Values(s.PatternProperties)), s.Contains, s.PropertyNames)
	isNil := func(s *jsonschema.Schema) bool { return s == nil }
	return branches{slices.DeleteFunc(b.same, isNil), slices.DeleteFunc(b.oneOfThese, isNil), slices.DeleteFunc(b.allOfThese, isNil)}
}

// schemasIn takes a keyword that may hold a schema, a list of them, or something else.
func schemasIn(keyword any) []*jsonschema.Schema {
	if one, ok := keyword.(*jsonschema.Schema); ok {
		return []*jsonschema.Schema{one}
	}
	list, _ := keyword.([]*jsonschema.Schema)
	return list
}

// affordableDepth returns how deeply data may be nested with no value visited more than maxVisits times, or zero for any depth.
func affordableDepth(root *jsonschema.Schema) (int, error) {
	graph := map[*jsonschema.Schema]branches{}
	for unseen := []*jsonschema.Schema{root}; len(unseen) > 0; unseen = unseen[1:] {
		if _, seen := graph[unseen[0]]; !seen {
			b := branchesOf(unseen[0])
			graph[unseen[0]], unseen = b, append(append(append(unseen, b.same...), b.oneOfThese...), b.allOfThese...)
		}
	}
	var above map[*jsonschema.Schema]int
	for depth := range anyDepth {
		visits := visitsAt(graph, above)
		switch {
		case visits[root] > maxVisits && depth <= leastDepth:
			return 0, errTooCostly
		case visits[root] > maxVisits:
			return depth - 1, nil
		case maps.Equal(visits, above):
			return 0, nil
		}
		above = visits
	}
	return 0, nil
}

// visitsAt returns, for each subschema, the most visits that it causes to a value one level deeper than those that above counts.
// Without above, that is the subschema's own value.
func visitsAt(graph map[*jsonschema.Schema]branches, above map[*jsonschema.Schema]int) map[*jsonschema.Schema]int {
	visits := make(map[*jsonschema.Schema]int, len(graph))
	var count func(s *jsonschema.Schema) int
	count = func(s *jsonschema.Schema) int {
		if known, ok := visits[s]; ok {
			return known
		}
		visits[s] = maxVisits + 1 // what a loop finds
		total, b := 0, graph[s]
		if above == nil {
			total = 1
		}
		for _, member := range b.oneOfThese {
			total = max(total, above[member])
		}
		for _, member := range b.allOfThese {
			total += above[member]
		}
		for _, other := range b.same {
			total += count(other)
		}
		visits[s] = min(total, maxVisits+1)
		return visits[s]
	}
	for s := range graph {
		count(s)
	}
	return visits
}
