package dispatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/telemetry"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	commitTimeout    = 30 * time.Second
	maxCommitBytes   = 2 << 20
	largePublication = 512 << 10
	// deliveryBytes is about what a delivery's row adds to a commit.
	deliveryBytes = 300
)

// Publish returns once the event and its deliveries are committed.
func (s *Service) Publish(ctx context.Context, tenant string, in wire.NewEvent) (wire.Accepted, error) {
	event, err := webhook.NewEvent(tenant, in)
	if err != nil {
		return wire.Accepted{}, err
	}
	event.Fingerprint(0)
	answers, err := s.publish(ctx, tenant, []*webhook.Event{event})
	if err != nil {
		return wire.Accepted{}, err
	}
	return answers[0], nil
}

// PublishBatch commits all of the events or none. With a batchKey, each event that has no key gets one
// from that and its place.
func (s *Service) PublishBatch(ctx context.Context, tenant, batchKey string, batch []wire.NewEvent) ([]wire.Accepted, error) {
	if len(batch) == 0 {
		return nil, webhook.Invalid("events", "is required, with 1 to %d events", webhook.MaxBatchEvents)
	}
	events := make([]*webhook.Event, len(batch))
	for i, in := range batch {
		keyedBatchSize := 0
		if batchKey != "" && in.IdempotencyKey == "" {
			in.IdempotencyKey, keyedBatchSize = fmt.Sprintf("%s#%d", batchKey, i), len(batch)
		}
		var err error
		events[i], err = webhook.NewEvent(tenant, in)
		if refusal, ok := errors.AsType[*webhook.Refusal](err); ok {
			refusal.Field = fmt.Sprintf("events[%d].%s", i, refusal.Field)
		}
		if err != nil {
			return nil, err
		}
		events[i].Fingerprint(keyedBatchSize)
	}
	return s.publish(ctx, tenant, events)
}

// publish matches against cached endpoints. If the commit finds that they have changed, it matches again.
func (s *Service) publish(ctx context.Context, tenantID string, events []*webhook.Event) (answers []wire.Accepted, err error) {
	endSpan := telemetry.TracePublish(ctx, events)
	defer func() { endSpan(err) }()
	tenant, err := s.db.CachedTenant(ctx, tenantID)
	if err != nil {
		return nil, err
	}
	answers, err = s.matchAndStore(ctx, &store.Publication{Tenant: tenant}, events)
	if stale, ok := errors.AsType[*store.StaleError](err); ok {
		if tenant, err = s.db.TenantAt(ctx, tenantID, stale.Current); err != nil {
			return nil, err
		}
		return s.matchAndStore(ctx, &store.Publication{Tenant: tenant, Fresh: true}, events)
	}
	return answers, err
}

func (s *Service) matchAndStore(ctx context.Context, p *store.Publication, events []*webhook.Event) ([]wire.Accepted, error) {
	deliveries, labels := 0, 0
	for _, event := range events {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		entry := Match(p.Tenant, event)
		if deliveries += len(entry.Deliveries); deliveries > webhook.MaxBatchDeliveries {
			return nil, webhook.TooLarge("events", "makes more than %d deliveries; send smaller batches", webhook.MaxBatchDeliveries)
		}
		if labels += len(entry.Deliveries) * len(event.Labels); labels > webhook.MaxBatchLabels {
			return nil, webhook.TooLarge("events", "makes deliveries with more than %d labels in all; send smaller batches", webhook.MaxBatchLabels)
		}
		p.Entries = append(p.Entries, entry)
	}
	return s.store(ctx, p)
}

// Match plans a delivery of event to each of the tenant's active endpoints that wants it.
func Match(tenant *store.Tenant, event *webhook.Event) *store.Entry {
	entry, matcher := &store.Entry{Event: event}, webhook.NewMatcher(event)
	for _, endpoint := range tenant.Endpoints {
		if !endpoint.Active() {
			continue
		}
		if matches, err := matcher.Matches(endpoint); matches {
			entry.Deliveries = append(entry.Deliveries, webhook.NewDelivery(event, endpoint))
		} else if err != nil {
			entry.FilterErrors = append(entry.FilterErrors, store.FilterError{Endpoint: endpoint.Key, Message: webhook.Excerpt(err.Error(), 300)})
		}
	}
	return entry
}

func (s *Service) store(ctx context.Context, p *store.Publication) ([]wire.Accepted, error) {
	weight := 0
	for _, entry := range p.Entries {
		weight += len(entry.Event.Data) + deliveryBytes*len(entry.Deliveries)*(1+len(entry.Event.Labels))
	}
	group := &s.small
	if weight > largePublication {
		group = &s.large
	}
	if err := group.Do(ctx, p, weight); err != nil {
		return nil, err
	}
	if p.Refused != nil {
		return nil, p.Refused
	}
	answers := make([]wire.Accepted, len(p.Entries))
	for i, entry := range p.Entries {
		if answers[i] = entry.Answer; !entry.Repeat {
			telemetry.Accepted(len(entry.Deliveries))
		}
	}
	return answers, nil
}

func (s *Service) commit(group []*store.Publication) error {
	ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
	defer cancel()
	wakes, err := s.db.Publish(ctx, group)
	if err == nil {
		s.report(webhook.News{Wakes: wakes})
	}
	return err
}

// TestEndpoint sends a webhook.test event to one endpoint, whatever its patterns and filter.
func (s *Service) TestEndpoint(ctx context.Context, tenantID, id string) (wire.Accepted, error) {
	tenant, endpoint, err := s.find(ctx, tenantID, id)
	if err != nil {
		return wire.Accepted{}, err
	}
	event := &webhook.Event{
		Key: webhook.NewID(), Tenant: tenantID, Type: webhook.TypeTest, IsTest: true,
		Data: fmt.Appendf(nil, `{"message":"This is a test event.","endpointId":%q}`, id),
	}
	entry := &store.Entry{Event: event, Deliveries: []*webhook.Delivery{webhook.NewDelivery(event, endpoint)}}
	answers, err := s.store(ctx, &store.Publication{Tenant: tenant, Fresh: true, Entries: []*store.Entry{entry}})
	if err != nil {
		return wire.Accepted{}, err
	}
	return answers[0], nil
}
