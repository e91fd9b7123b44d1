package main

import (
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
	"text/template"
)

// language is how one spells types. Each format takes one other type.
type language struct {
	scalars           map[string]string
	anyJSON           string
	list, mapOf, enum string
	// enumSeparator goes between an enum's values.
	enumSeparator string
}

var (
	typeScript = language{
		scalars: map[string]string{"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"},
		anyJSON: "unknown", list: "%s[]", mapOf: "Record<string, %s>", enum: "%s", enumSeparator: " | ",
	}
	python = language{
		scalars: map[string]string{"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"},
		anyJSON: "object", list: "list[%s]", mapOf: "dict[str, %s]", enum: "Literal[%s]", enumSeparator: ", ",
	}
)

var capital = regexp.MustCompile(`[A-Z]`)

var helpers = template.FuncMap{
	"ts":    typeScript.spell,
	"py":    python.spell,
	"snake": func(name string) string { return strings.ToLower(capital.ReplaceAllString(name, "_$0")) },
	// "from" is a keyword of Python, so a class cannot have it.
	"needsCallSyntax": func(s *schema) bool { return s.Properties["from"] != nil },
	"replace":         strings.ReplaceAll,
}

// spell writes prefix before each named type.
func (l language) spell(prefix string, s *schema) string {
	inner := func(s *schema) string { return l.spell(prefix, s) }
	var choices []string
	switch {
	case s.Ref != "":
		return prefix + path.Base(s.Ref)
	case s.Enum != nil:
		for _, value := range s.Enum {
			choices = append(choices, strconv.Quote(value))
		}
		return fmt.Sprintf(l.enum, strings.Join(choices, l.enumSeparator))
	}
	for _, choice := range s.AnyOf {
		choices = append(choices, inner(choice))
	}
	for _, name := range s.Type {
		switch name {
		case "array":
			choices = append(choices, fmt.Sprintf(l.list, inner(s.Items)))
		case "object":
			choices = append(choices, fmt.Sprintf(l.mapOf, inner(s.AdditionalProperties)))
		default:
			choices = append(choices, l.scalars[name])
		}
	}
	if len(choices) == 0 {
		return l.anyJSON
	}
	return strings.Join(choices, " | ")
}
