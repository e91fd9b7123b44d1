package service

import (
	"context"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Events lists a tenant's events.
func (s *Service) Events(ctx context.Context, tenant string, q wire.PageQuery) (page wire.Page[wire.Event], err error) {
	before, limit, err := pageBounds(q)
	if err != nil {
		return page, err
	}
	events, more, err := s.db.Log.Events(ctx, tenant, before, limit)
	return pageOf(events, more, (*webhook.Event).View, func(e *webhook.Event) string { return e.Key.String() }), err
}

// Event returns one event with its deliveries.
func (s *Service) Event(ctx context.Context, tenant, id string) (wire.Event, error) {
	event, deliveries, err := s.db.Log.Event(ctx, tenant, id)
	if err != nil {
		return wire.Event{}, err
	}
	view := event.View()
	view.Deliveries = deliveries
	return view, nil
}
