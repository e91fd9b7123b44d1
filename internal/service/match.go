package service

import (
	"context"
	"net/http"
	"time"

	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// matchPatience is how long one event's filters may take. It decides whether to answer, never what matches.
const matchPatience = 8 * time.Second

var errTooBusy = &webhook.Refusal{
	Status: http.StatusServiceUnavailable, Code: "UNAVAILABLE",
	Problem: "the server was too busy to evaluate this tenant's filters, and stored nothing; try again",
}

// The cost of matching is counted in comparisons of an event's type with an endpoint's patterns.
const (
	filterCost = 10
	// Up to freeMatching, a publish without filters is matched at once.
	freeMatching   = 2000
	queuedMatching = 2000 * freeMatching
)

// match is the endpoints that want an event.
type match struct {
	event     *webhook.Event
	endpoints []*webhook.Endpoint
}

func (m match) entry() *store.Entry {
	entry := &store.Entry{Event: m.event, Deliveries: make([]*webhook.Delivery, len(m.endpoints))}
	for i, endpoint := range m.endpoints {
		entry.Deliveries[i] = webhook.NewDelivery(m.event, endpoint)
	}
	return entry
}

// matchAll matches the events of one publish.
func (s *Service) matchAll(ctx context.Context, tenants store.Tenants, events []*webhook.Event, failures store.FilterErrors) ([]match, error) {
	cost, hasFilters := 0, false
	for _, event := range events {
		tenant := tenants[event.Tenant]
		cost, hasFilters = cost+len(tenant.Endpoints), hasFilters || tenant.HasFilters
	}
	if hasFilters {
		cost = max(cost*filterCost, freeMatching+1)
	}
	if cost > freeMatching {
		permit, err := s.matching.Enter(ctx, shareOf(events), int64(cost))
		if err != nil {
			return nil, err
		}
		defer permit.Leave()
	}
	restartClock := func() {}
	if hasFilters {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		clock := time.AfterFunc(matchPatience, func() { cancel(errTooBusy) })
		defer clock.Stop()
		restartClock = func() { clock.Reset(matchPatience) }
	}
	matches := make([]match, len(events))
	deliveries, labels := 0, 0
	for i, event := range events {
		restartClock()
		m, err := matchOne(ctx, tenants[event.Tenant], event, failures)
		if err != nil {
			return nil, err
		}
		if deliveries += len(m.endpoints); deliveries > webhook.MaxBatchDeliveries {
			return nil, webhook.TooLarge("events", "makes more than %d deliveries; send smaller batches", webhook.MaxBatchDeliveries)
		}
		if labels += len(m.endpoints) * len(event.Labels); labels > webhook.MaxBatchLabels {
			return nil, webhook.TooLarge("events", "makes deliveries with more than %d labels in all; send smaller batches", webhook.MaxBatchLabels)
		}
		matches[i] = m
	}
	return matches, nil
}

// Match plans a delivery of event to each of the tenant's active endpoints that wants it. It fails only if ctx ends.
func Match(ctx context.Context, tenant *store.Tenant, event *webhook.Event, failures store.FilterErrors) (*store.Entry, error) {
	m, err := matchOne(ctx, tenant, event, failures)
	return m.entry(), err
}

func matchOne(ctx context.Context, tenant *store.Tenant, event *webhook.Event, failures store.FilterErrors) (match, error) {
	if ctx.Err() != nil {
		return match{}, context.Cause(ctx)
	}
	event.Revision = tenant.Revision
	m, matcher := match{event: event}, webhook.NewMatcher(event)
	for _, endpoint := range tenant.Endpoints {
		if endpoint.Unreadable { // nobody can tell whether it wants the event, so that is counted where its owner sees it
			failures.Add(endpoint.Key, event.Key, webhook.UnreadableReason)
		}
		if !endpoint.Active() {
			continue
		}
		switch result, err := matcher.Match(ctx, endpoint); {
		case err != nil:
			return match{}, err
		case result.Wanted:
			m.endpoints = append(m.endpoints, endpoint)
		case result.FilterError != "":
			failures.Add(endpoint.Key, event.Key, result.FilterError)
		}
	}
	return m, nil
}
