package webhook

import (
	"cmp"
	"errors"
	"time"

	"github.com/recapito-dev/recapito/wire"
)

// Delivery is one event's way to one endpoint.
type Delivery struct {
	ID          ID
	Event       *Event
	EndpointKey ID
	EndpointID  string
	Format      *Format // as the endpoint had it when the delivery was made
	ReplayOf    ID
	Status      wire.Status
	Attempts    int
	// ScheduleFrom counts the attempts that were made before a recovery began its schedule again.
	ScheduleFrom int
	DueAt        time.Time
	Weight       int  // about how many bytes an attempt holds in memory
	Ordered      bool // it waits its turn behind others with the event's ordering key
	TestWhileOff bool // it is a test that was made while its endpoint was off
	LastChance   bool // it was retried out of the dead letter, to which a failure returns it
}

// NewDelivery plans the delivery of event to endpoint.
func NewDelivery(event *Event, endpoint *Endpoint) *Delivery {
	id := NewID()
	due := time.Now().Truncate(time.Millisecond)
	if event.DeliverAt.After(due) {
		due = event.DeliverAt
	}
	testWhileOff := event.IsTest && !endpoint.Active()
	return &Delivery{
		ID: id, Event: event, EndpointKey: endpoint.Key, EndpointID: endpoint.ID, Format: endpoint.Format,
		Status: wire.Pending, DueAt: due, Weight: endpoint.Format.Weight(event), TestWhileOff: testWhileOff,
		Ordered: ValueOr(endpoint.Settings.Ordered, false) && !testWhileOff, // a test must not wait behind what is held
	}
}

// EventID is the event's id as this delivery shows it. A replay has one of its own, so that no
// receiver drops it as a duplicate.
func (d *Delivery) EventID() string {
	if !d.ReplayOf.IsZero() {
		return d.ID.Prefixed(EventPrefix)
	}
	return d.Event.PublicID()
}

// Ref names d in the answer to a publish.
func (d *Delivery) Ref() wire.DeliveryRef {
	return wire.DeliveryRef{ID: d.ID.String(), EndpointID: d.EndpointID}
}

// Body renders what is sent. It gives the same bytes each time.
func (d *Delivery) Body() ([]byte, error) {
	if err := cmp.Or(d.Event.Damage, d.Format.Damage); err != nil {
		return nil, err
	}
	if d.Event.IsErased() {
		return nil, errors.New("the event has been erased")
	}
	if d.Format.template != nil {
		return d.Format.template.Render(templateValues{d})
	}
	const envelopeBytes = 256
	return d.Format.Profile.envelope(make([]byte, 0, len(d.Event.Data)+envelopeBytes), d), nil
}
