package webhook

import (
	"cmp"
	"fmt"

	"github.com/recapito-dev/recapito/internal/webhook/template"
)

// Format is how an endpoint's bodies are rendered and signed. It never changes: an edit makes a new one.
type Format struct {
	ID       ID
	Profile  *Profile
	Template []byte
	// Damage is why its stored row cannot be read.
	Damage   error
	template *template.Template
}

// NewFormat checks a profile's name and a body template, which may be empty.
func NewFormat(id ID, profile string, bodyTemplate []byte) (*Format, error) {
	named, err := ProfileNamed(profile)
	if err != nil {
		return nil, err
	}
	format := &Format{ID: id, Profile: named, Template: bodyTemplate}
	if len(bodyTemplate) == 0 {
		return format, nil
	}
	if format.template, err = template.Parse(bodyTemplate); err != nil {
		err = Invalid("bodyTemplate", "%v", err)
	}
	return format, cmp.Or(checkDepth("bodyTemplate", bodyTemplate, maxDepth), err)
}

// StoredFormat is NewFormat for a stored row. If that is damaged, the format can be shown but renders nothing.
func StoredFormat(id ID, profile string, bodyTemplate []byte) *Format {
	format, err := NewFormat(id, profile, bodyTemplate)
	if err != nil {
		return &Format{ID: id, Profile: profiles[0], Damage: fmt.Errorf("the stored format cannot be read: %s", err.Error())}
	}
	return format
}

// Weight is about how many bytes the event's body has in this format.
func (f *Format) Weight(event *Event) int {
	size := max(len(event.Data), event.StoredSize)
	if f.template != nil {
		return f.template.Weight(size)
	}
	return size
}

// templateValues implements template.Values.
type templateValues struct{ d *Delivery }

func (v templateValues) Data() []byte { return v.d.Event.Data }

func (v templateValues) Labels() []byte { return EncodeLabels(v.d.Event.Labels) }

func (v templateValues) Label(name string) (string, bool) {
	value, ok := v.d.Event.Labels[name]
	return value, ok
}

func (v templateValues) Text(path template.Path) string {
	switch path {
	case template.EventID:
		return v.d.EventID()
	case template.EventType:
		return v.d.Event.Type
	case template.EventCreatedAt:
		return createdAt(v.d)
	case template.DeliveryID:
		return v.d.ID.String()
	case template.EndpointID:
		return v.d.EndpointID
	}
	return v.d.Event.Tenant
}
