package service

import (
	"context"
	"net/http"
	"slices"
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

// matchAll plans the deliveries of one publish.
func matchAll(ctx context.Context, tenant *store.Tenant, events []*webhook.Event) ([]*store.Entry, error) {
	restartClock := func() {}
	if slices.ContainsFunc(tenant.Endpoints, func(e *webhook.Endpoint) bool { return e.Settings.Filter != nil }) {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		clock := time.AfterFunc(matchPatience, func() { cancel(errTooBusy) })
		defer clock.Stop()
		restartClock = func() { clock.Reset(matchPatience) }
	}
	entries := make([]*store.Entry, len(events))
	deliveries, labels := 0, 0
	for i, event := range events {
		restartClock()
		entry, err := Match(ctx, tenant, event)
		if err != nil {
			return nil, err
		}
		if deliveries += len(entry.Deliveries); deliveries > webhook.MaxBatchDeliveries {
			return nil, webhook.TooLarge("events", "makes more than %d deliveries; send smaller batches", webhook.MaxBatchDeliveries)
		}
		if labels += len(entry.Deliveries) * len(event.Labels); labels > webhook.MaxBatchLabels {
			return nil, webhook.TooLarge("events", "makes deliveries with more than %d labels in all; send smaller batches", webhook.MaxBatchLabels)
		}
		entries[i] = entry
	}
	return entries, nil
}

// Match plans a delivery of event to each of the tenant's active endpoints that wants it. It fails only if ctx ends.
func Match(ctx context.Context, tenant *store.Tenant, event *webhook.Event) (*store.Entry, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	entry, matcher := &store.Entry{Event: event}, webhook.NewMatcher(event)
	for _, endpoint := range tenant.Endpoints {
		if !endpoint.Active() {
			continue
		}
		switch match, err := matcher.Match(ctx, endpoint); {
		case err != nil:
			return nil, err
		case match.Wanted:
			entry.Deliveries = append(entry.Deliveries, webhook.NewDelivery(event, endpoint))
		case match.FilterError != "":
			entry.FilterErrors = append(entry.FilterErrors, store.FilterError{Endpoint: endpoint.Key, Message: match.FilterError})
		}
	}
	return entry, nil
}
