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
	// leastDepth is the nesting that every schema must afford, and mostDepth as far as a growing cost is followed.
	leastDepth, mostDepth = 6, 64
	// maxSubschemas bounds the time to compile, which grows with its square.
	maxSubschemas = 4000
)

var errTooCostly = errors.New("would check one value against more than 2,000 subschemas, or refers to itself without end; simplify its references")

// checkShape refuses, before it is compiled, a document that is too wide or whose references are settled only while it checks.
func checkShape(value any, subschemas *int) error {
	var parts []any
	switch value := value.(type) {
	case []any:
		parts = value
	case bool:
		*subschemas++
	case map[string]any:
		if _, isDynamic := value["$dynamicAnchor"].(string); isDynamic || value["$recursiveAnchor"] == true {
			return errors.New("has a dynamic anchor, whose cost cannot be known beforehand; use $ref")
		}
		*subschemas, parts = *subschemas+1, slices.Collect(maps.Values(value))
	}
	if *subschemas > maxSubschemas {
		return errors.New("has more than 4,000 subschemas")
	}
	for _, part := range parts {
		if err := checkShape(part, subschemas); err != nil {
			return err
		}
	}
	return nil
}

// branches are a schema's subschemas, by the value that they apply to.
type branches struct {
	same  []*jsonschema.Schema
	named map[string]*jsonschema.Schema
	// An item meets one of items at most, and a member without a name of its own one of otherMembers.
	items, otherMembers []*jsonschema.Schema
	// Any item or member may meet each of these.
	everyChild []*jsonschema.Schema
}

func branchesOf(s *jsonschema.Schema) branches {
	present := func(lists ...[]*jsonschema.Schema) []*jsonschema.Schema {
		return slices.DeleteFunc(slices.Concat(lists...), func(s *jsonschema.Schema) bool { return s == nil })
	}
	same := slices.Concat(s.AllOf, s.AnyOf, s.OneOf, slices.Collect(maps.Values(s.DependentSchemas)), []*jsonschema.Schema{s.Ref, s.RecursiveRef, s.Not, s.If, s.Then, s.Else})
	if s.DynamicRef != nil {
		same = append(same, s.DynamicRef.Ref)
	}
	for _, dependency := range s.Dependencies {
		same = append(same, schemasIn(dependency)...)
	}
	return branches{
		same: present(same), named: s.Properties,
		items:        present(s.PrefixItems, schemasIn(s.Items), schemasIn(s.AdditionalItems), []*jsonschema.Schema{s.Items2020, s.UnevaluatedItems}),
		otherMembers: present(schemasIn(s.AdditionalProperties), []*jsonschema.Schema{s.UnevaluatedProperties}),
		everyChild:   present(slices.Collect(maps.Values(s.PatternProperties)), []*jsonschema.Schema{s.Contains, s.PropertyNames}),
	}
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
			graph[unseen[0]], unseen = b, append(unseen, slices.Concat(b.same, slices.Collect(maps.Values(b.named)), b.items, b.otherMembers, b.everyChild)...)
		}
	}
	var above map[*jsonschema.Schema]int
	for depth := range mostDepth + 1 {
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
	return mostDepth, nil
}

// visits is a count for each kind of child: a member with that name, any other member, and an item.
type visits struct {
	named        map[string]int
	other, items int
}

func (v visits) member(name string) int {
	if count, ok := v.named[name]; ok {
		return count
	}
	return v.other
}

func (v visits) plus(w visits) visits {
	sum := visits{map[string]int{}, min(v.other+w.other, maxVisits+1), min(v.items+w.items, maxVisits+1)}
	for _, names := range []map[string]int{v.named, w.named} {
		for name := range names {
			sum.named[name] = min(v.member(name)+w.member(name), maxVisits+1)
		}
	}
	return sum
}

// ownVisits leaves out those that come through b.same.
func (b branches) ownVisits(above map[*jsonschema.Schema]int) visits {
	if above == nil {
		return visits{other: 1, items: 1}
	}
	own, every := visits{named: map[string]int{}}, 0
	for name, s := range b.named {
		own.named[name] = above[s]
	}
	for _, s := range b.otherMembers {
		own.other = max(own.other, above[s])
	}
	for _, s := range b.items {
		own.items = max(own.items, above[s])
	}
	for _, s := range b.everyChild {
		every += above[s]
	}
	return own.plus(visits{other: every, items: every})
}

// visitsAt returns, for each subschema, the most visits that it causes to a value one level deeper than those that above counts.
// Without above, that is the subschema's own value.
func visitsAt(graph map[*jsonschema.Schema]branches, above map[*jsonschema.Schema]int) map[*jsonschema.Schema]int {
	known, most := make(map[*jsonschema.Schema]visits, len(graph)), make(map[*jsonschema.Schema]int, len(graph))
	var count func(s *jsonschema.Schema) visits
	count = func(s *jsonschema.Schema) visits {
		if total, ok := known[s]; ok {
			return total
		}
		known[s] = visits{other: maxVisits + 1} // what a loop finds
		total := graph[s].ownVisits(above)
		for _, other := range graph[s].same {
			total = total.plus(count(other))
		}
		known[s] = total
		return total
	}
	for s := range graph {
		total := count(s)
		most[s] = slices.Max(append(slices.Collect(maps.Values(total.named)), total.other, total.items))
	}
	return most
}
