package service

import (
	"context"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// lockedPause is the wait for a row that another commit holds.
const lockedPause = 5 * time.Millisecond

var errEndpointDeleted = webhook.Conflict("", "the delivery's endpoint has been deleted")

// act applies an action to a delivery's current row, and returns the delivery that the action names.
// An action returns a zero ID if the row changed under it, and is then tried on the new row.
func (s *Service) act(ctx context.Context, tenant, id string, action func(*store.Row) (webhook.ID, error)) (wire.Delivery, error) {
	for {
		row, err := s.db.Log.Delivery(ctx, tenant, id)
		if err != nil {
			return wire.Delivery{}, err
		}
		result, err := action(row)
		if err != nil {
			return wire.Delivery{}, err
		}
		if !result.IsZero() {
			return s.Delivery(ctx, tenant, result.String())
		}
		loop.Sleep(ctx, lockedPause)
	}
}

// Retry makes one attempt now, with the same ids and body.
func (s *Service) Retry(ctx context.Context, tenant, id string) (wire.Delivery, error) {
	return s.act(ctx, tenant, id, func(r *store.Row) (webhook.ID, error) { return s.retry(ctx, r) })
}

// Replay makes a new delivery, with new ids, of a finished one's event.
func (s *Service) Replay(ctx context.Context, tenant, id string) (wire.Delivery, error) {
	return s.act(ctx, tenant, id, func(r *store.Row) (webhook.ID, error) { return s.replay(ctx, r) })
}

// Run is Retry, or Replay for a dead letter whose profile allows no retry.
func (s *Service) Run(ctx context.Context, tenant, id string) (wire.Delivery, error) {
	return s.act(ctx, tenant, id, func(r *store.Row) (webhook.ID, error) {
		if onlyReplays(r) {
			return s.replay(ctx, r)
		}
		return s.retry(ctx, r)
	})
}

// Cancel ends an unfinished delivery.
func (s *Service) Cancel(ctx context.Context, tenant, id string) (wire.Delivery, error) {
	return s.act(ctx, tenant, id, func(r *store.Row) (webhook.ID, error) {
		if !r.Status.Unfinished() {
			return webhook.ID{}, webhook.Conflict("status", "is %s; only a pending or retrying delivery can be cancelled", r.Status)
		}
		notification, ended, err := s.db.RunQueue.End(ctx, []*store.Row{r}, store.Ending{Status: wire.Cancelled})
		if err != nil || ended == 0 {
			return webhook.ID{}, err
		}
		s.notify(notification)
		return r.ID, nil
	})
}

func onlyReplays(r *store.Row) bool {
	return r.Status == wire.DeadLetter && !r.Format.Profile.RetriesDeadLetters
}

func (s *Service) retry(ctx context.Context, r *store.Row) (id webhook.ID, err error) {
	switch {
	case r.Status == wire.Succeeded || r.Status == wire.Cancelled:
		return id, webhook.Conflict("status", "is %s; to send it again, replay it: POST /webhooks/deliveries/%s/replay", r.Status, r.ID)
	case onlyReplays(r):
		return id, webhook.Conflict("", "the %s profile never repeats an id after the dead letter; replay it: POST /webhooks/deliveries/%s/replay", r.Format.Profile.Name, r.ID)
	case r.Endpoint() == nil:
		return id, errEndpointDeleted
	}
	now := time.Now()
	if changed, err := s.db.RunQueue.MakeDue(ctx, r, now); err != nil || !changed {
		return id, err
	}
	s.notify(protocol.Notification{Wakes: []protocol.Wake{{Endpoint: r.EndpointKey, DueAt: now.UnixMilli()}}, Changed: []webhook.ID{r.ID}})
	return r.ID, nil
}

func (s *Service) replay(ctx context.Context, r *store.Row) (id webhook.ID, err error) {
	switch {
	case r.Status.Unfinished():
		return id, webhook.Conflict("status", "is %s; retry it, or cancel it before you replay it", r.Status)
	case r.Endpoint() == nil:
		return id, errEndpointDeleted
	}
	replay := r.NewReplay()
	wakes, stored, err := s.db.Jobs.Replay(ctx, replay)
	if err != nil || !stored {
		return id, err
	}
	s.notify(protocol.Notification{Wakes: wakes})
	return replay.ID, nil
}
