package main

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"
)

// model is what the templates read.
type model struct {
	Schemas    map[string]*schema
	Operations []*operation
}

// schema is the part of JSON Schema that the OpenAPI file uses.
type schema struct {
	Ref                  string `json:"$ref"`
	Description          string
	Type                 typeNames
	Enum                 []string
	AnyOf                []*schema
	Items                *schema
	AdditionalProperties *schema
	Properties           map[string]*schema
	Required             []string
}

// typeNames is one name, or a list of them.
type typeNames []string

func (t *typeNames) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(t))
}

func (s *schema) Requires(property string) bool { return slices.Contains(s.Required, property) }

type parameter struct {
	Name, In, Description string
	Schema                *schema
}

type body struct {
	Required bool
	Content  map[string]struct{ Schema *schema }
}

// Schema is nil for an answer without a body.
func (b body) Schema() *schema {
	for _, media := range b.Content {
		return media.Schema
	}
	return nil
}

type operation struct {
	OperationID, Summary, Description string
	Parameters                        []parameter
	RequestBody                       *body
	Responses                         map[string]body

	Method, Path string
	// Answer is nil if there is none. Row is set for a list, and is the schema of its rows.
	Answer, Row *schema
}

// In returns the parameters of the path or the query.
func (o *operation) In(place string) []parameter {
	return slices.DeleteFunc(slices.Clone(o.Parameters), func(p parameter) bool { return p.In != place })
}

// Selects reports whether the body has the filters of a bulk call.
func (o *operation) Selects() bool { return strings.HasSuffix(o.RequestBody.Schema().Ref, "Selection") }

// Repeatable is false where a second call could undo the first, or be refused because of it. A poll that is lost times out by itself.
func (o *operation) Repeatable() bool {
	return o.Method != "PATCH" && o.Method != "DELETE" && o.OperationID != "pollDeliveries"
}

func readModel(file []byte) (m model, err error) {
	var document struct {
		Components struct{ Schemas map[string]*schema }
		Paths      map[string]map[string]*operation
	}
	if err := json.Unmarshal(file, &document); err != nil {
		return m, err
	}
	m.Schemas = document.Components.Schemas
	for route, item := range document.Paths {
		for method, o := range item {
			o.Method, o.Path, o.Answer = strings.ToUpper(method), route, o.Responses[slices.Min(slices.Collect(maps.Keys(o.Responses)))].Schema()
			if o.Answer != nil && strings.HasPrefix(path.Base(o.Answer.Ref), "Page") {
				o.Row = m.Schemas[path.Base(o.Answer.Ref)].Properties["data"].Items
			}
			m.Operations = append(m.Operations, o)
		}
	}
	// The SDKs have a page type of their own, for any kind of row.
	maps.DeleteFunc(m.Schemas, func(name string, _ *schema) bool { return strings.HasPrefix(name, "Page") })
	slices.SortFunc(m.Operations, func(a, b *operation) int { return strings.Compare(a.OperationID, b.OperationID) })
	return m, nil
}
