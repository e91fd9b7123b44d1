package console

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

type endpointForm struct {
	*form
	ID string // empty for a new endpoint
	// Kind and UpdatedAt are those of an endpoint that exists, when the form was opened.
	Kind, UpdatedAt string
	catalogue       *webhook.Catalogue
}

func (c *console) endpointForm(v *visit) (*endpointForm, error) {
	catalogue, err := c.service.Catalogue(v.ctx())
	f := &endpointForm{form: v.endpointFields(v.id() == ""), ID: v.id(), Kind: v.Field("kind"), UpdatedAt: v.Field("updatedAt"), catalogue: catalogue}
	events := f.Events()
	for _, t := range catalogue.Types {
		events.Choices = append(events.Choices, choice{Value: t.Name})
	}
	f.read(v.request.PostForm)
	return f, err
}

// Events is the field of types and patterns.
func (f *endpointForm) Events() *field { return f.field("events") }

// Groups is the types to tick. A deprecated one is offered only to an endpoint that has it.
func (f *endpointForm) Groups() []typeGroup {
	return groupByPrefix(slices.DeleteFunc(slices.Clone(f.catalogue.Types), func(t *webhook.EventType) bool { return t.Deprecated && !f.Events().Has(t.Name) }))
}

// Patterns is those of the events that no tick stands for.
func (f *endpointForm) Patterns() string {
	groups := f.Groups()
	return strings.Join(slices.DeleteFunc(itemsOf(f.Events().Value), func(item string) bool {
		return item == "*" || f.catalogue.Type(item) != nil ||
			slices.ContainsFunc(groups, func(g typeGroup) bool { return g.Prefix != "" && strings.EqualFold(item, g.Pattern()) })
	}), ", ")
}

// IsUnfolded reports whether the sections after the first are shown.
func (f *endpointForm) IsUnfolded() bool {
	return f.ID != "" || f.Kind == wire.KindPoll || len(f.Problems) > 0 ||
		slices.ContainsFunc(f.Fields()[len(f.Sections[0].Fields):], func(field *field) bool { return field.Problem != "" })
}

func (f *endpointForm) show(v *visit, fault error) error {
	status, err := f.mark(v, fault)
	if err != nil {
		return err
	}
	title := "Edit endpoint"
	if f.ID == "" {
		title = "New endpoint"
	}
	return v.render(status, "endpoint-form", title, f)
}

func (c *console) newEndpoint(v *visit) error {
	f, err := c.endpointForm(v)
	defaults := c.service.EndpointDefaults()
	values, _, valuesErr := storedValues(f.form, defaults)
	if ticked := v.Fields("events"); len(ticked) > 0 || slices.Equal(defaults.Events, []string{"*"}) {
		values["events"] = ticked
	}
	f.read(values)
	return f.show(v, cmp.Or(err, valuesErr))
}

func (c *console) createEndpoint(v *visit) error {
	f, err := c.endpointForm(v)
	if err != nil {
		return err
	}
	endpoint, err := c.service.CreateEndpoint(v.ctx(), v.Caller, v.Tenant, func(wire.EndpointSettings) (webhook.EndpointPatch, error) { return f.patch(nil) })
	if err != nil {
		return f.show(v, err)
	}
	return c.showSetup(v, endpoint.ID, setupPage{NewSecret: endpoint.Secret}, nil)
}

func (c *console) editEndpoint(v *visit) error {
	f, formErr := c.endpointForm(v)
	settings, updatedAt, err := c.service.EndpointAsSet(v.ctx(), v.Tenant, v.id())
	values, _, valuesErr := storedValues(f.form, settings)
	if err := cmp.Or(formErr, err, valuesErr); err != nil {
		return err
	}
	f.Kind, f.UpdatedAt = settings.Kind, wire.Time(updatedAt).String()
	f.open(values)
	return f.show(v, nil)
}

func (c *console) saveEndpoint(v *visit) error {
	f, formErr := c.endpointForm(v)
	history, err := c.service.History(v.ctx(), v.Tenant, v.id(), wire.PageQuery{Limit: pageSize})
	if err := cmp.Or(formErr, err); err != nil {
		return err
	}
	edited, done := editedSince(history.Data, f.UpdatedAt), "saved"
	if len(history.Data) > 0 {
		f.UpdatedAt = history.Data[0].At.String()
	}
	saved, err := c.service.EditEndpoint(v.ctx(), v.Caller, v.Tenant, v.id(), func(current wire.EndpointSettings) (webhook.EndpointPatch, error) {
		values, encoded, err := storedValues(f.form, current)
		keptOthers, conflicts := f.merge(values, func(field *field) bool {
			name, _, _ := strings.Cut(field.Name, ".")
			return edited[name] && strings.Contains(values.Get(field.Name), wire.Mask)
		})
		if keptOthers {
			done = "merged"
		}
		patch, faults := f.patch(encoded)
		return patch, errors.Join(err, conflicts, faults)
	})
	switch {
	case err != nil:
		return f.show(v, err)
	case saved.Secret != "":
		return c.showSetup(v, saved.ID, setupPage{NewSecret: saved.Secret}, nil)
	}
	return v.redirect(v.Link("/endpoints/"+v.id(), "done", done))
}

func editedSince(history []wire.Change, since string) map[string]bool {
	edited := map[string]bool{}
	for _, change := range history {
		for _, field := range change.Fields {
			name, _, _ := strings.Cut(field.Field, ".")
			edited[name] = edited[name] || since != "" && change.At.String() > since // such times sort as text
		}
	}
	return edited
}

// patch is the request that the API would get. Given the stored settings, it names only what the user has changed.
// It passes by a field that cannot be read, so that the faults of the others are found too.
func (f *endpointForm) patch(stored []byte) (patch webhook.EndpointPatch, faults error) {
	patch = webhook.EndpointPatch{}
	objects, changed := map[string]webhook.EndpointPatch{}, map[string]bool{}
	if len(f.Groups()) > 0 && f.Events().Value == "" {
		faults = webhook.Invalid("events", "Tick at least one type, or all events")
	}
	for _, field := range slices.DeleteFunc(f.Fields(), f.hides) {
		value := jsontext.Value(cmp.Or(gjson.GetBytes(stored, field.Name).Raw, "null"))
		name, member, nested := strings.Cut(field.Name, ".")
		if stored == nil || field.changed {
			typed, err := field.json()
			if faults, changed[name] = errors.Join(faults, err), true; err == nil {
				value = typed
			}
		}
		if !nested {
			patch[name] = value
			continue
		}
		if objects[name] == nil {
			objects[name] = webhook.EndpointPatch{}
		}
		if value.Kind() != 'n' {
			objects[name][member] = value
		}
	}
	for name, members := range objects {
		encoded, err := json.Marshal(members, webhook.Verbatim)
		if patch[name], faults = encoded, errors.Join(faults, err); len(members) == 0 {
			patch[name] = jsontext.Value("null")
		}
	}
	maps.DeleteFunc(patch, func(name string, _ jsontext.Value) bool { return !changed[name] })
	return patch, faults
}

func (f *endpointForm) hides(field *field) bool {
	return field.AuthType != "" && field.AuthType != f.field("auth.type").Value || field.OnlyHTTP && f.Kind == wire.KindPoll
}
