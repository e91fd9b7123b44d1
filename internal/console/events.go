package console

import (
	"net/http"
	"slices"

	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/wire"
)

func (c *console) events(v *visit) error {
	var page listPage[wire.Event]
	q, err := v.eventQuery()
	if id := v.Field("id"); id != "" {
		if err = c.findID(v, id); err == nil {
			return nil
		}
	}
	if err == nil {
		page.Page, err = c.service.Events(v.ctx(), v.Tenant, q)
	}
	return showList(v, "events", "Events", page, err)
}

type eventPage struct {
	wire.Event
	Outcomes []wire.Delivery
}

// HasUnfinished reports whether the page may change by itself.
func (p eventPage) HasUnfinished() bool {
	return slices.ContainsFunc(p.Outcomes, func(d wire.Delivery) bool { return d.Status.Unfinished() || d.InFlight })
}

// HasDeliveryTo reports whether the event went to an endpoint.
func (p eventPage) HasDeliveryTo(endpointID string) bool {
	return slices.ContainsFunc(p.Outcomes, func(d wire.Delivery) bool { return d.EndpointID == endpointID })
}

// sharedIDPage is an id that several tenants have published an event under.
type sharedIDPage struct {
	ID      string
	Tenants []string
}

func (c *console) event(v *visit) error {
	tenants, err := c.service.TenantsOfEvent(v.ctx(), v.Tenant, v.id())
	if err != nil {
		return err
	}
	if len(tenants) > 1 {
		return v.render(http.StatusOK, "shared-id", "Event", sharedIDPage{v.id(), tenants})
	}
	var page eventPage
	if page.Event, page.Outcomes, err = c.service.EventWithOutcomes(v.ctx(), tenants[0], v.id()); err != nil {
		return err
	}
	return v.render(http.StatusOK, "event", page.Type, page)
}

func (c *console) recall(v *visit) error {
	_, err := c.service.Recall(v.ctx(), v.Caller, v.Tenant, v.id())
	return v.redirectUnless(err, v.Link("/events/"+v.id(), "done", "recalled"))
}

func (c *console) erase(v *visit) error {
	return v.redirectUnless(c.service.Erase(v.ctx(), v.Caller, v.Tenant, v.id()), v.Link("/events/"+v.id(), "done", "erased"))
}

func (c *console) bulkRecall(kind wire.JobKind) func(*visit) error {
	return func(v *visit) error {
		q, err := v.eventQuery()
		if err != nil {
			return err
		}
		selection := wire.EventSelection{Type: q.Type, Labels: q.Labels, Since: q.Since, Until: q.Until}
		return v.followJob(c.service.BulkRecall(v.ctx(), v.Caller, v.Tenant, kind, selection, service.OnConfirmation))
	}
}
