package console

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

type referencePage struct {
	Topics  []referenceTopic
	Schemas []referenceSchema
}

type referenceTopic struct {
	Name, About string
	Calls       []referenceCall
}

type referenceCall struct {
	*huma.Operation
	Params       []referenceField
	Body, Answer referenceType
	Status       string
	// Request is a command that can be pasted, and Response is what it gets.
	Request, Response string
}

// rank orders a topic's calls so that their examples can be pasted in turn. Deletions come last, and a part goes before what it belongs to.
func (c referenceCall) rank() int {
	if c.Method != http.MethodDelete {
		return math.MinInt
	}
	return -len(c.Path)
}

type referenceSchema struct {
	Name string
	// Fields is empty for a schema that is a choice, which OneOf then has.
	Fields []referenceField
	OneOf  []referenceType
}

type referenceField struct {
	Name, Note, About string
	Type              referenceType
}

// referenceType is a type in words, and the schema that it leads to, if any.
type referenceType struct{ Words, Schema string }

// reference shows the OpenAPI file as a page.
func (c *console) reference(v *visit) error {
	file := c.openAPI()
	var page referencePage
	calls := map[string][]referenceCall{}
	for _, name := range slices.Sorted(maps.Keys(file.Paths)) {
		item := file.Paths[name]
		for _, op := range []*huma.Operation{item.Post, item.Get, item.Put, item.Patch, item.Delete} {
			if op != nil {
				calls[op.Tags[0]] = append(calls[op.Tags[0]], describeCall(op, c.service.PublicURL()))
			}
		}
	}
	for _, tag := range file.Tags {
		slices.SortStableFunc(calls[tag.Name], func(a, b referenceCall) int { return cmp.Compare(a.rank(), b.rank()) })
		page.Topics = append(page.Topics, referenceTopic{tag.Name, tag.Description, calls[tag.Name]})
	}
	schemas := file.Components.Schemas.Map()
	for _, name := range slices.Sorted(maps.Keys(schemas)) {
		page.Schemas = append(page.Schemas, describeSchema(name, schemas[name]))
	}
	return v.render(http.StatusOK, "reference", "API reference", page)
}

func describeCall(op *huma.Operation, server string) referenceCall {
	call := referenceCall{Operation: op, Status: slices.Min(slices.Collect(maps.Keys(op.Responses)))}
	for _, media := range op.Responses[call.Status].Content {
		call.Answer, call.Response = describeType(media.Schema), exampleText(media.Example)
	}
	body := ""
	if op.RequestBody != nil {
		media := op.RequestBody.Content["application/json"]
		call.Body, body = describeType(media.Schema), exampleText(media.Example)
	}
	call.Request = curlCommand(op, server, body)
	for _, p := range op.Parameters {
		if p.In != "path" {
			call.Params = append(call.Params, referenceField{Name: p.Name, Note: p.In, About: p.Description, Type: describeType(p.Schema)})
		}
	}
	return call
}

func describeSchema(name string, schema *huma.Schema) referenceSchema {
	described := referenceSchema{Name: name}
	for _, choice := range schema.AnyOf {
		described.OneOf = append(described.OneOf, describeType(choice))
	}
	for _, value := range schema.Enum {
		described.OneOf = append(described.OneOf, referenceType{Words: fmt.Sprint(value)})
	}
	for _, property := range slices.Sorted(maps.Keys(schema.Properties)) {
		field := referenceField{Name: property, About: schema.Properties[property].Description, Type: describeType(schema.Properties[property])}
		var notes []string
		if !slices.Contains(schema.Required, property) {
			notes = append(notes, "optional")
		}
		if p := schema.Properties[property]; p.Nullable || len(p.AnyOf) > 0 {
			notes = append(notes, "may be null")
		}
		field.Note = strings.Join(notes, ", ")
		described.Fields = append(described.Fields, field)
	}
	return described
}

func describeType(schema *huma.Schema) referenceType {
	switch {
	case len(schema.AnyOf) > 0:
		return describeType(schema.AnyOf[0])
	case schema.Ref != "":
		return referenceType{path.Base(schema.Ref), path.Base(schema.Ref)}
	case schema.Items != nil:
		item := describeType(schema.Items)
		return referenceType{"array of " + item.Words, item.Schema}
	case len(schema.Enum) > 0:
		return referenceType{Words: strings.ReplaceAll(strings.Trim(fmt.Sprint(schema.Enum), "[]"), " ", " | ")}
	case schema.Format == "date-time":
		return referenceType{Words: "time"}
	}
	return referenceType{Words: cmp.Or(schema.Type, "any JSON")}
}
