package webhook

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"github.com/recapito-dev/recapito/internal/webhook/schema"
	"github.com/recapito-dev/recapito/wire"
)

// Limits on the catalogue.
const (
	MaxEventTypes       = 2000
	maxSchemaBytes      = 64 << 10
	maxSchemaDepth      = 40
	maxDescriptionBytes = 4096
)

// EventType is an entry of the catalogue. It is shared, and never changed.
type EventType struct {
	wire.EventType
	// Compiled is nil without a schema.
	Compiled *schema.Schema
}

// NewEventType checks an entry, and returns every fault that it finds.
func NewEventType(name string, in wire.EventTypeInput, now time.Time) (*EventType, error) {
	t := &EventType{
		Name: name, Description: strings.TrimSpace(strings.ReplaceAll(in.Description, "\r\n", "\n")), Schema: nilIfNull(in.Schema), Example: nilIfNull(in.Example),
		Enforce: in.Enforce, Deprecated: in.Deprecated, UpdatedAt: wire.Time(now)}
	faults := []error{checkTypeName(name), CheckText("description", onOneLine(t.Description), maxDescriptionBytes), t.compile()}
	if t.Description == "" {
		faults = append(faults, Invalid("description", "is required"))
	}
	if t.Enforce && t.Schema == nil {
		faults = append(faults, Invalid("enforce", "needs a schema"))
	}
	if len(t.Example) > maxSchemaBytes {
		faults = append(faults, TooLarge("example", "is %d bytes; the limit is 64 KiB", len(t.Example)))
	} else if t.Example != nil {
		faults = append(faults, cmp.Or(checkDepth("example", t.Example, maxDepth), t.checkData("example", t.Example)))
	}
	return t, errors.Join(faults...)
}

func nilIfNull(value []byte) []byte {
	if len(value) == 0 || string(value) == "null" {
		return nil
	}
	return value
}

func checkTypeName(name string) error {
	switch {
	case strings.ContainsAny(name, "*,"):
		return Invalid("name", "holds * or a comma, so no endpoint could name it")
	case strings.Trim(name, ".") == "" && name != "":
		return Invalid("name", "has only dots, so no URL could name it")
	case IsNotice(name) || strings.EqualFold(name, TypeTest):
		return Invalid("name", "is one of the built-in types; choose another")
	}
	return CheckName("name", name)
}

func (t *EventType) compile() (err error) {
	switch {
	case t.Schema == nil:
		return nil
	case len(t.Schema) > maxSchemaBytes:
		return TooLarge("schema", "is %d bytes; the limit is 64 KiB", len(t.Schema))
	}
	if err := checkDepth("schema", t.Schema, maxSchemaDepth); err != nil {
		return err
	}
	compiled, err := schema.Compile(t.Schema, t.Enforce)
	if err != nil {
		return refusalOf("schema", err, "")
	}
	t.Compiled = compiled
	return nil
}

func (t *EventType) checkData(field string, data []byte) error {
	if t.Compiled == nil {
		return nil
	}
	if depth := t.Compiled.MaxDepth; depth > 0 && checkDepth(field, data, depth) != nil {
		return Invalid(field, "is nested more than %d levels deep, which the recursive schema of %s makes too costly to check", depth, t.Name)
	}
	if err := t.Compiled.Check(data); err != nil {
		return refusalOf(field, err, ", by the schema of "+t.Name)
	}
	return nil
}

func refusalOf(field string, err error, suffix string) error {
	if misfit, ok := errors.AsType[*schema.Misfit](err); ok {
		field = fieldAt("/" + jsontext.Pointer(field) + misfit.At)
	}
	return Invalid(field, "%s%s", Excerpt(err.Error(), 300), suffix)
}

// Catalogue is the deployment's event types at one version. It is shared, and never changed.
type Catalogue struct {
	Version int64
	// Types is sorted by name, in any letter case.
	Types  []*EventType
	byName map[string]*EventType
}

// NewCatalogue indexes types.
func NewCatalogue(version int64, types []*EventType) *Catalogue {
	c := &Catalogue{Version: version, Types: types, byName: make(map[string]*EventType, len(types))}
	slices.SortFunc(types, func(a, b *EventType) int { return strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) })
	for _, t := range types {
		c.byName[strings.ToLower(t.Name)] = t
	}
	return c
}

// Type returns nil for a name that the catalogue lacks. Letter case is ignored, as in patterns.
func (c *Catalogue) Type(name string) *EventType { return c.byName[strings.ToLower(name)] }

// Enforces reports whether Check has anything to do for e.
func (c *Catalogue) Enforces(e *Event) bool {
	if len(c.Types) == 0 {
		return false
	}
	t := c.Type(e.Type)
	return t != nil && t.Enforce
}

// Check refuses an event whose type is enforced, and whose data does not fit.
func (c *Catalogue) Check(e *Event) error {
	if !c.Enforces(e) {
		return nil
	}
	return c.Type(e.Type).checkData("data", e.Data)
}

// Matching returns the types that any of the patterns covers.
func (c *Catalogue) Matching(patterns []string) []*EventType {
	return slices.DeleteFunc(slices.Clone(c.Types), func(t *EventType) bool { return !slices.ContainsFunc(patterns, t.coveredBy) })
}

func (t *EventType) coveredBy(pattern string) bool {
	return matchesPattern(strings.ToLower(pattern), strings.ToLower(t.Name))
}

// Warnings names each pattern that would bring no event of the catalogue's. It is empty without a catalogue.
func (c *Catalogue) Warnings(patterns []string) (warnings []string) {
	if len(c.Types) == 0 {
		return nil
	}
	for _, pattern := range patterns {
		switch exact := c.Type(pattern); {
		case exact != nil && exact.Deprecated:
			warnings = append(warnings, fmt.Sprintf("%s is deprecated", exact.Name))
		case exact != nil, IsNotice(pattern), strings.EqualFold(pattern, TypeTest), slices.ContainsFunc(c.Types, func(t *EventType) bool { return t.coveredBy(pattern) }):
		default:
			warnings = append(warnings, fmt.Sprintf("%s matches no known event type; the nearest is %s", pattern, c.Nearest(pattern)))
		}
	}
	return warnings
}

// Nearest returns the name that is most like a name or a pattern.
func (c *Catalogue) Nearest(pattern string) (nearest string) {
	const longest = 64 // the cost is the product of the lengths
	prefix, _, isPattern := strings.Cut(strings.ToLower(pattern), "*")
	least := 0
	consider := func(name string) {
		compared := strings.ToLower(name)
		if isPattern {
			compared = compared[:min(len(compared), len(prefix))]
		}
		if distance := levenshtein.ComputeDistance(Excerpt(prefix, longest), Excerpt(compared, longest)); nearest == "" || distance < least {
			nearest, least = name, distance
		}
	}
	for _, t := range c.Types {
		consider(t.Name)
	}
	for _, notice := range NoticeTypes {
		if strings.HasPrefix(prefix, "webh") {
			consider(notice)
		}
	}
	return nearest
}
