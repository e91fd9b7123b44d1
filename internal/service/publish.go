package service

import (
	"context"
	"errors"
	"fmt"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/telemetry"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Published is the answer for each event of a publish.
type Published struct {
	Events []wire.Accepted
	// Repeats counts those that were stored before, and got their first answer.
	Repeats int
}

// Publish returns once the event and its deliveries are committed.
func (s *Service) Publish(ctx context.Context, tenant string, in wire.NewEvent) (Published, error) {
	event, err := webhook.NewEvent(tenant, in)
	if err != nil {
		return Published{}, err
	}
	event.Fingerprint(0)
	events := []*webhook.Event{event}
	if _, err := s.enforce(ctx, tenant, events); err != nil {
		return Published{}, err
	}
	return s.publish(ctx, tenant, events)
}

// PublishBatch commits all of the events or none. With a batchKey, each event that has no key gets one
// from that and its place.
func (s *Service) PublishBatch(ctx context.Context, tenant, batchKey string, batch []wire.NewEvent) (Published, error) {
	if len(batch) == 0 {
		return Published{}, webhook.Invalid("events", "is required, with 1 to %d events", webhook.MaxBatchEvents)
	}
	events := make([]*webhook.Event, len(batch))
	for i, in := range batch {
		keyedBatchSize := 0
		if batchKey != "" && in.IdempotencyKey == "" {
			in.IdempotencyKey, keyedBatchSize = fmt.Sprintf("%s#%d", batchKey, i), len(batch)
		}
		var err error
		if events[i], err = webhook.NewEvent(tenant, in); err != nil {
			return Published{}, inBatch(i, err)
		}
		events[i].Fingerprint(keyedBatchSize)
	}
	if i, err := s.enforce(ctx, tenant, events); err != nil {
		return Published{}, inBatch(i, err)
	}
	return s.publish(ctx, tenant, events)
}

// inBatch says which event a field's refusal is of.
func inBatch(index int, err error) error {
	if refusal, ok := errors.AsType[*webhook.Refusal](err); ok && refusal.Field != "" {
		refusal.Field = fmt.Sprintf("events[%d].%s", index, refusal.Field)
	}
	return err
}

// publish matches against cached endpoints. If the commit finds that they have changed, it matches again.
func (s *Service) publish(ctx context.Context, tenantID string, events []*webhook.Event) (published Published, err error) {
	endSpan := telemetry.TracePublish(ctx, events)
	defer func() { endSpan(err) }()
	tenant, err := s.db.Config.CachedTenant(ctx, tenantID)
	if err != nil {
		return Published{}, err
	}
	published, err = s.matchAndCommit(ctx, &store.Publication{Tenant: tenant}, events)
	if stale, ok := errors.AsType[*store.StaleError](err); ok {
		if tenant, err = s.db.Config.TenantAt(ctx, tenantID, stale.Current); err != nil {
			return Published{}, err
		}
		return s.matchAndCommit(ctx, &store.Publication{Tenant: tenant, Fresh: true}, events)
	}
	return published, err
}

func (s *Service) matchAndCommit(ctx context.Context, p *store.Publication, events []*webhook.Event) (Published, error) {
	p.FilterErrors = store.FilterErrors{}
	matches, err := s.matchAll(ctx, p.Tenant, events, p.FilterErrors)
	if err != nil {
		return Published{}, err
	}
	return s.commit(ctx, p, matches)
}

// TestEndpoint sends a test to one endpoint, whatever its patterns and filter.
func (s *Service) TestEndpoint(ctx context.Context, tenantID, id string, in wire.Test) (wire.Accepted, error) {
	tenant, endpoint, err := s.find(ctx, tenantID, id)
	if err != nil {
		return wire.Accepted{}, err
	}
	event, err := s.testEvent(ctx, endpoint, in)
	if err != nil {
		return wire.Accepted{}, err
	}
	permit, err := s.small.gate.Enter(ctx, tenantID, leastCost)
	if err != nil {
		return wire.Accepted{}, err
	}
	defer permit.Leave()
	// It shares no commit with others, since that may have to spend the call's idempotency key.
	entry := match{event: event, endpoints: []*webhook.Endpoint{endpoint}}.entry()
	wakes, err := s.db.RunQueue.Publish(ctx, []*store.Publication{{Tenant: tenant, Fresh: true, Entries: []*store.Entry{entry}}}, commitTimeout)
	if err != nil {
		return wire.Accepted{}, err
	}
	s.notify(protocol.Notification{Wakes: wakes})
	telemetry.Accepted(1)
	return entry.Answer, nil
}
