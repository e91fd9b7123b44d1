package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Events reads, recalls and erases events.
type Events struct {
	List   listEvents  `cmd:"" default:"withargs" help:"List events, newest first."`
	Show   showEvent   `cmd:"" help:"Show an event, with its deliveries and the endpoints that it passed by."`
	Recall recallEvent `cmd:"" help:"Cancel an event's deliveries, and never send it again."`
	Erase  eraseEvent  `cmd:"" help:"Recall an event, and erase its data, labels and responses."`
	Connection
}

// Help gives kong the examples.
func (*Events) Help() string {
	return `Examples:

	recapito events show EVENT
	recapito events recall --all --type price.changed --since 30m --tenant '*'
	recapito events erase --all --label user=u42`
}

type eventFilter struct {
	Type string `help:"Only this type."`
	commonFilter
}

type eventAction struct {
	oneOrAll
	eventFilter
}

type (
	recallEvent struct{ eventAction }
	eraseEvent  struct{ eventAction }
	showEvent   struct {
		ID string `arg:"" help:"The event's id."`
	}
	listEvents struct {
		eventFilter
		rowLimit
	}
)

func eventState(e wire.Event) string {
	switch {
	case !e.ErasedAt.IsZero():
		return "erased"
	case !e.RecalledAt.IsZero():
		return "recalled"
	}
	return "published"
}

func (c *listEvents) Run(s *Session) error {
	query := wire.EventQuery{PageQuery: c.page(), Type: c.Type, Labels: c.labels(), Since: wire.Time(c.Since), Until: wire.Time(c.Until)}
	return list(s, s.api.FindEvents(s.ctx, query), int(c.Limit), "No events match.", []string{"ID", "CREATED", "TENANT", "TYPE", "STATE"},
		func(e wire.Event) []string {
			return []string{e.ID, localTime(e.CreatedAt), e.TenantID, e.Type, eventState(e)}
		})
}

func (c *showEvent) Run(s *Session) error {
	event, err := s.api.Event(s.ctx, c.ID)
	outcomes := map[string]string{}
	if err == nil && !s.json {
		for d, err := range s.api.Deliveries(s.ctx, wire.DeliveryQuery{Limit: maxPage, EventID: event.ID}) {
			if err != nil {
				return err
			}
			outcomes[d.ID] = statusCell(d)
		}
	}
	return show(s, event, err, func(e wire.Event) [][]string {
		rows := [][]string{
			{"ID", e.ID}, {"Tenant", e.TenantID}, {"Type", e.Type}, {"State", eventState(e)}, {"Created", localTime(e.CreatedAt)},
			{"Labels", string(webhook.EncodeLabels(e.Labels))}, {"Data", string(e.Data)},
		}
		for _, d := range e.Deliveries {
			rows = append(rows, []string{"Delivery", d.ID + " to " + d.EndpointID + ": " + cmp.Or(outcomes[d.ID], "a replay")})
		}
		for _, skip := range e.Skipped {
			rows = append(rows, []string{"Passed by", fmt.Sprintf("%s: %s", skip.EndpointID, skip.Reason)})
		}
		return rows
	})
}

func (c *eventAction) all(s *Session, start func(context.Context, wire.EventSelection) (wire.Job, error), done string) error {
	job, err := start(s.ctx, wire.EventSelection{Type: c.Type, Labels: c.labels(), Since: wire.Time(c.Since), Until: wire.Time(c.Until), DryRun: c.DryRun})
	return followJob(s, job, err, jobSummary("Events", done, c.DryRun))
}

func (c *recallEvent) Run(s *Session) error {
	if err := c.check(c.eventFilter); err != nil {
		return err
	}
	if c.All {
		return c.all(s, s.api.RecallAll, "recalled")
	}
	recall, err := s.api.Recall(s.ctx, c.ID)
	return show(s, recall, err, func(r wire.Recall) [][]string {
		if r.Tenants != nil {
			r.DeliveredTo, r.InFlightTo = nil, nil
		}
		for _, t := range r.Tenants {
			r.DeliveredTo, r.InFlightTo = append(r.DeliveredTo, inTenant(t.TenantID, t.DeliveredTo)...), append(r.InFlightTo, inTenant(t.TenantID, t.InFlightTo)...)
		}
		return [][]string{
			{"Deliveries cancelled", strconv.Itoa(r.Cancelled)},
			{"Already delivered to", cmp.Or(strings.Join(r.DeliveredTo, ", "), "-")},
			{"Still in flight to", cmp.Or(strings.Join(r.InFlightTo, ", "), "-")},
		}
	})
}

func inTenant(tenant string, endpoints []string) (names []string) {
	for _, endpoint := range endpoints {
		names = append(names, tenant+"/"+endpoint)
	}
	return names
}

func (c *eraseEvent) Run(s *Session) error {
	if err := c.check(c.eventFilter); err != nil {
		return err
	}
	if c.All {
		return c.all(s, s.api.EraseAll, "erased")
	}
	return showRemoved(s, "Erased", c.ID, s.api.Erase(s.ctx, c.ID))
}
