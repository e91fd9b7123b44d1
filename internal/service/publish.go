package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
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
	return s.publish(ctx, tenant, []*webhook.Event{event})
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
		events[i], err = webhook.NewEvent(tenant, in)
		if refusal, ok := errors.AsType[*webhook.Refusal](err); ok {
			refusal.Field = fmt.Sprintf("events[%d].%s", i, refusal.Field)
		}
		if err != nil {
			return Published{}, err
		}
		events[i].Fingerprint(keyedBatchSize)
	}
	return s.publish(ctx, tenant, events)
}

// publish matches against cached endpoints. If the commit finds that they have changed, it matches again.
func (s *Service) publish(ctx context.Context, tenantID string, events []*webhook.Event) (published Published, err error) {
	endSpan := telemetry.TracePublish(ctx, events)
	defer func() { endSpan(err) }()
	tenant, err := s.db.CachedTenant(ctx, tenantID)
	if err != nil {
		return Published{}, err
	}
	published, err = s.matchAndStore(ctx, &store.Publication{Tenant: tenant}, events)
	if stale, ok := errors.AsType[*store.StaleError](err); ok {
		if tenant, err = s.db.TenantAt(ctx, tenantID, stale.Current); err != nil {
			return Published{}, err
		}
		return s.matchAndStore(ctx, &store.Publication{Tenant: tenant, Fresh: true}, events)
	}
	return published, err
}

func (s *Service) matchAndStore(ctx context.Context, p *store.Publication, events []*webhook.Event) (_ Published, err error) {
	if p.Entries, err = matchAll(ctx, p.Tenant, events); err != nil {
		return Published{}, err
	}
	return s.store(ctx, p)
}

func (s *Service) store(ctx context.Context, p *store.Publication) (Published, error) {
	weight := 0
	for _, entry := range p.Entries {
		weight += len(entry.Event.Data) + deliveryBytes*len(entry.Deliveries)*(1+len(entry.Event.Labels))
	}
	group := &s.small
	if weight > largePublication {
		group = &s.large
	}
	if err := group.Do(ctx, p, weight); err != nil {
		return Published{}, err
	}
	if p.Refused != nil {
		return Published{}, p.Refused
	}
	published := Published{Events: make([]wire.Accepted, len(p.Entries))}
	for i, entry := range p.Entries {
		if published.Events[i] = entry.Answer; entry.Repeat {
			published.Repeats++
		} else {
			telemetry.Accepted(len(entry.Deliveries))
		}
	}
	return published, nil
}

func (s *Service) commit(group []*store.Publication) error {
	ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
	defer cancel()
	wakes, err := s.db.Publish(ctx, group)
	if err == nil {
		s.notify(protocol.Notification{Wakes: wakes})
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
	published, err := s.store(ctx, &store.Publication{Tenant: tenant, Fresh: true, Entries: []*store.Entry{entry}})
	if err != nil {
		return wire.Accepted{}, err
	}
	return published.Events[0], nil
}
