package console

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/internal/webhook/schema"
	"github.com/recapito-dev/recapito/wire"
)

// typeGroup is the types whose names begin alike, up to the first dot. Those without a dot have no Prefix.
type typeGroup struct {
	Prefix string
	Types  []*webhook.EventType
}

// Pattern covers the group, with the types that are added to it later.
func (g typeGroup) Pattern() string { return g.Prefix + ".*" }

// groupByPrefix takes types that are sorted by name.
func groupByPrefix(types []*webhook.EventType) (groups []typeGroup) {
	var rest typeGroup
	for _, t := range types {
		prefix, _, hasDot := strings.Cut(t.Name, ".")
		if !hasDot || prefix == "" {
			rest.Types = append(rest.Types, t)
			continue
		}
		if len(groups) == 0 || !strings.EqualFold(groups[len(groups)-1].Prefix, prefix) {
			groups = append(groups, typeGroup{Prefix: prefix})
		}
		groups[len(groups)-1].Types = append(groups[len(groups)-1].Types, t)
	}
	if rest.Types != nil {
		groups = append(groups, rest)
	}
	return groups
}

func (c *console) eventTypes(v *visit) error {
	catalogue, err := c.service.Catalogue(v.ctx())
	if err != nil {
		return err
	}
	wanted := strings.ToLower(v.Field("find"))
	found := slices.DeleteFunc(slices.Clone(catalogue.Types), func(t *webhook.EventType) bool {
		return !strings.Contains(strings.ToLower(t.Name+" "+t.Description), wanted)
	})
	return v.render(http.StatusOK, "event-types", "Event types", groupByPrefix(found))
}

type eventTypePage struct {
	wire.EventType
	Fields []schema.Field
}

// eventType has the type's name in its query, since that may have a slash.
func (c *console) eventType(v *visit) error {
	t, err := c.service.FindEventType(v.ctx(), v.Field("name"))
	if err != nil {
		return err
	}
	page := eventTypePage{EventType: t.EventType}
	if t.Compiled != nil {
		page.Fields = t.Compiled.Fields()
	}
	return v.render(http.StatusOK, "event-type", t.Name, page)
}

type eventTypeForm struct {
	*form
	Name string // empty for a new type
}

func newEventTypeForm(v *visit) eventTypeForm {
	f := eventTypeForm{Name: strings.TrimSpace(v.request.URL.Query().Get("name")), form: newForm(
		&field{Name: "name", Label: "Name", Kind: textKind, Placeholder: "order.paid"},
		&field{Name: "description", Label: "Description", Kind: proseKind, Help: "Customers read this when they choose their events."},
		&field{Name: "schema", Label: "Schema", Kind: jsonKind, Help: "A JSON Schema of the event's data."},
		&field{Name: "example", Label: "Example", Kind: jsonKind, Help: "Data that fits the schema. Customers can have it sent to them."},
		&field{Name: "enforce", Label: "Refuse to publish data that does not fit the schema", Kind: flagKind},
		&field{Name: "deprecated", Label: "Deprecated: do not offer it for new endpoints", Kind: flagKind})}
	if all := &f.Sections[0]; f.Name != "" {
		all.Fields = all.Fields[1:]
	}
	return f
}

func (f eventTypeForm) show(v *visit, fault error) error {
	status, err := f.mark(v, fault)
	if err != nil {
		return err
	}
	return v.render(status, "event-type-form", cmp.Or(f.Name, "New event type"), f)
}

func (c *console) editEventType(v *visit) error {
	f := newEventTypeForm(v)
	if f.Name == "" {
		return f.show(v, nil)
	}
	t, err := c.service.EventType(v.ctx(), f.Name)
	if err != nil {
		return err
	}
	values, _, err := storedValues(f.form, t)
	f.open(values)
	return f.show(v, err)
}

func (c *console) saveEventType(v *visit) error {
	f, done := newEventTypeForm(v), "saved"
	f.read(v.request.PostForm)
	saved, err := c.service.PutEventType(v.ctx(), cmp.Or(f.Name, v.Field("name")), func(current *wire.EventType) (in wire.EventTypeInput, faults error) {
		switch {
		case f.Name == "" && current != nil:
			faults = webhook.Conflict("name", "is in the catalogue already; edit that type, or choose another name")
		case f.Name != "" && current == nil:
			faults = webhook.Conflict("", "somebody has deleted this type since you opened the form")
		case current != nil:
			values, _, err := storedValues(f.form, current)
			keptOthers, conflicts := f.merge(values, func(*field) bool { return false })
			if in, faults = current.Input(), errors.Join(err, conflicts); keptOthers {
				done = "merged"
			}
		}
		in.Description, in.Enforce, in.Deprecated = f.field("description").Value, f.field("enforce").Value != "", f.field("deprecated").Value != ""
		for name, target := range map[string]*json.RawMessage{"schema": &in.Schema, "example": &in.Example} {
			if field := f.field(name); current == nil || f.Name == "" || field.changed {
				value, err := field.json()
				*target, faults = value, errors.Join(faults, err)
			}
		}
		return in, faults
	})
	if err != nil {
		return f.show(v, err)
	}
	return v.redirect(v.Link("/event-type", "name", saved.Name, "done", done))
}

func (c *console) deleteEventType(v *visit) error {
	return v.redirectUnless(unlessGone(c.service.DeleteEventType(v.ctx(), v.Field("name"))), v.Link("/event-types", "done", "removed"))
}
