package service

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

func eventFilter(tenant, eventType string, labels []string, since, until wire.Time) (store.DeliveryFilter, error) {
	f := store.DeliveryFilter{Tenant: tenant, Type: strings.TrimSpace(eventType), Labels: labels, Before: webhook.LastID}
	err := cmp.Or(checkTypeFilter("type", f.Type), checkLabelFilters(labels), setTimeRange(&f, since, until))
	return f, err
}

// Events lists events.
func (s *Service) Events(ctx context.Context, tenant string, q wire.EventQuery) (page wire.Page[wire.Event], err error) {
	before, limit, pageErr := pageBounds(q.PageQuery)
	f, err := eventFilter(tenant, q.Type, q.Labels, q.Since, q.Until)
	if err := cmp.Or(pageErr, err); err != nil {
		return page, err
	}
	if before.Compare(f.Before) < 0 {
		f.Before = before
	}
	events, more, err := s.db.Log.Events(ctx, f, limit)
	return pageOf(events, more, (*webhook.Event).View, func(e *webhook.Event) string { return e.Key.String() }), err
}

// TenantsOfEvent returns the tenants that have an event with this id. Publishers choose their own ids, so several may.
func (s *Service) TenantsOfEvent(ctx context.Context, tenant, id string) (tenants []string, err error) {
	events, err := s.db.Log.EventsNamed(ctx, tenant, id)
	for _, event := range events {
		tenants = append(tenants, event.Tenant)
	}
	return tenants, err
}

func (s *Service) findEvent(ctx context.Context, tenant, id string) (*webhook.Event, error) {
	events, err := s.db.Log.EventsNamed(ctx, tenant, id)
	if err != nil {
		return nil, err
	}
	if len(events) > 1 {
		return nil, webhook.Conflict("X-Tenant-Id", "%d tenants have an event with this id; name one, such as %s", len(events), events[0].Tenant)
	}
	return s.db.Log.Event(ctx, store.ItemOf(events[0]))
}

// Event returns one event, with its deliveries and the endpoints that it passed by.
func (s *Service) Event(ctx context.Context, tenant, id string) (wire.Event, error) {
	event, _, err := s.eventWithRows(ctx, tenant, id)
	return event, err
}

// EventWithOutcomes is Event, and also returns its deliveries without their payloads.
func (s *Service) EventWithOutcomes(ctx context.Context, tenant, id string) (wire.Event, []wire.Delivery, error) {
	event, rows, err := s.eventWithRows(ctx, tenant, id)
	if err != nil {
		return event, nil, err
	}
	deliveries, err := s.viewDeliveries(ctx, rows)
	return event, deliveries, err
}

func (s *Service) eventWithRows(ctx context.Context, tenant, id string) (view wire.Event, rows []*store.Row, err error) {
	event, err := s.findEvent(ctx, tenant, id)
	if err != nil {
		return view, nil, err
	}
	if rows, err = s.db.Log.RowsOfEvents(ctx, []store.Item{store.ItemOf(event)}); err != nil {
		return view, nil, err
	}
	view = event.View()
	view.Deliveries = make([]wire.DeliveryRef, len(rows))
	for i, row := range rows {
		view.Deliveries[i] = row.Ref()
	}
	view.Skipped, err = s.skipped(ctx, event, view.Deliveries)
	return view, rows, err
}

// skipped matches the event again, against the endpoints as they were. To store the answer would make every publish pay for it.
func (s *Service) skipped(ctx context.Context, event *webhook.Event, deliveries []wire.DeliveryRef) ([]wire.Skip, error) {
	skips := []wire.Skip{}
	if event.IsTest { // it was for one endpoint alone
		return skips, nil
	}
	endpoints, err := s.db.Config.EndpointsAt(ctx, event)
	if err != nil {
		return nil, err
	}
	permit, err := s.matching.Enter(ctx, event.Tenant, int64(1+len(endpoints)*filterCost))
	if err != nil {
		return nil, err
	}
	defer permit.Leave()
	matcher := webhook.NewMatcher(event)
	for _, endpoint := range endpoints {
		reason, err := matcher.SkipReason(ctx, endpoint.Subscription)
		if err != nil {
			return nil, err
		}
		// Without its data, only a delivery shows that the filter let the event through.
		passed := event.IsErased() && reason == wire.SkipFilter && slices.ContainsFunc(deliveries, func(d wire.DeliveryRef) bool { return d.EndpointID == endpoint.ID })
		if reason != "" && !passed {
			skips = append(skips, wire.Skip{EndpointID: endpoint.ID, EndpointDeleted: endpoint.Deleted, Reason: reason})
		}
	}
	return skips, nil
}
