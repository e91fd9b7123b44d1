package schema

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Field is one member of the data, for a person to read.
type Field struct {
	Path, Type, Description string
	Required                bool
}

// A larger schema has to be read as it is.
const mostFields, deepestField = 300, 6

// Fields lists the members that the schema names, each before its own.
func (s *Schema) Fields() []Field { return appendFields(nil, "", s.root, nil) }

// parts returns s with the schemas that it takes in, through references and allOf.
func parts(s *jsonschema.Schema) []*jsonschema.Schema {
	all := []*jsonschema.Schema{s}
	for _, other := range append([]*jsonschema.Schema{s.Ref}, s.AllOf...) {
		if other != nil {
			all = append(all, parts(other)...) // Compile has refused a loop
		}
	}
	return all
}

func appendFields(fields []Field, path string, s *jsonschema.Schema, within []*jsonschema.Schema) []Field {
	members, required := map[string]*jsonschema.Schema{}, []string{}
	for _, part := range parts(s) {
		if slices.Contains(within, part) || strings.Count(path, ".")+strings.Count(path, "[]") >= deepestField {
			return fields
		}
		maps.Copy(members, part.Properties)
		required = append(required, part.Required...)
		if items, _ := part.Items.(*jsonschema.Schema); cmp.Or(part.Items2020, items) != nil {
			fields = appendFields(fields, path+"[]", cmp.Or(part.Items2020, items), append(slices.Clip(within), part))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if len(fields) >= mostFields {
			break
		}
		field := describe(members[name])
		field.Path, field.Required = strings.TrimPrefix(path+"."+name, "."), slices.Contains(required, name)
		fields = appendFields(append(fields, field), field.Path, members[name], slices.Concat(within, parts(s)))
	}
	return fields
}

func describe(s *jsonschema.Schema) (field Field) {
	for _, part := range parts(s) {
		var choices []string
		if part.Enum != nil {
			for _, value := range part.Enum.Values {
				choices = append(choices, fmt.Sprint(value))
			}
		} else if part.Types != nil {
			choices = part.Types.ToStrings()
		}
		field.Type, field.Description = cmp.Or(field.Type, strings.Join(choices, " | ")), cmp.Or(field.Description, part.Description, part.Title)
	}
	return field
}
