package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// lockedPause is the wait for a row that another commit holds.
const lockedPause = 5 * time.Millisecond

// ErrChanged refuses an action on a delivery that is no longer as its caller saw it.
var ErrChanged = webhook.Conflict("", "the delivery has changed since it was shown, so nothing was done; look at it again")

// Retry makes one attempt now, with the same ids and body.
func (s *Service) Retry(ctx context.Context, tenant, id string) (wire.Delivery, error) {
	return s.Act(ctx, tenant, id, wire.RetryJob, nil)
}

// Replay makes a new delivery, with new ids, of a finished one's event.
func (s *Service) Replay(ctx context.Context, tenant, id string) (wire.Delivery, error) {
	return s.Act(ctx, tenant, id, wire.ReplayJob, nil)
}

// Cancel ends an unfinished delivery.
func (s *Service) Cancel(ctx context.Context, tenant, id string) (wire.Delivery, error) {
	return s.Act(ctx, tenant, id, wire.CancelJob, nil)
}

// Dismiss says that a dead letter needs nobody. It stays in the log.
func (s *Service) Dismiss(ctx context.Context, tenant, id string) (wire.Delivery, error) {
	return s.Act(ctx, tenant, id, wire.DismissJob, nil)
}

// Act does to one delivery what a job of that kind does to many, and returns it or its replay.
// If expected is not nil, it must hold for the delivery at the moment that it is changed.
func (s *Service) Act(ctx context.Context, tenant, id string, kind wire.JobKind, expected func(wire.Delivery) bool) (wire.Delivery, error) {
	for ; ; loop.Sleep(ctx, lockedPause) {
		row, err := s.db.Log.Delivery(ctx, tenant, id)
		if err != nil {
			return wire.Delivery{}, err
		}
		if expected != nil && !expected(ViewDelivery(row, nil)) {
			return wire.Delivery{}, ErrChanged
		}
		var actions store.Actions
		if err := Plan(&actions, kind, row); err != nil {
			return wire.Delivery{}, err
		}
		done, err := s.db.Jobs.Apply(ctx, actions)
		if errors.Is(err, store.ErrBusy) {
			continue
		} else if err != nil {
			return wire.Delivery{}, err
		}
		if s.notify(done.Notification); len(done.Replays) > 0 {
			id = done.Replays[0].ID.String()
		}
		return s.Delivery(ctx, tenant, id)
	}
}

// Plan adds to actions what a job of that kind does to a filled row, or says why the row does not allow it.
func Plan(actions *store.Actions, kind wire.JobKind, r *store.Row) (err error) {
	if actions.Recovering = kind == wire.RecoverJob; actions.Recovering || kind == wire.RunJob {
		if kind = wire.RetryJob; onlyReplays(r) {
			kind = wire.ReplayJob
		}
	}
	var list *[]*store.Row
	switch kind {
	case wire.RetryJob:
		list, err = &actions.Retry, cmp.Or(checkRecall(r), checkRetry(r), checkEndpoint(r))
	case wire.ReplayJob:
		list, err = &actions.Replay, cmp.Or(checkRecall(r), checkReplay(r), checkEndpoint(r))
	case wire.CancelJob:
		list, err = &actions.Cancel, checkCancel(r)
	case wire.DismissJob:
		list, err = &actions.Dismiss, checkDismiss(r)
	default:
		err = fmt.Errorf("%s is nothing to do to a delivery", kind)
	}
	if err == nil {
		*list = append(*list, r)
	}
	return err
}

func onlyReplays(r *store.Row) bool {
	return r.Status == wire.DeadLetter && !r.Format.Profile.RetriesDeadLetters
}

func checkRecall(r *store.Row) error {
	if r.Event.IsRecalled() || r.Resolution == wire.Recalled {
		return webhook.Conflict("", "the delivery's event has been recalled, and is never sent again; publish a new one")
	}
	return nil
}

func checkEndpoint(r *store.Row) error {
	if r.Endpoint() == nil {
		return webhook.Conflict("", "the delivery's endpoint has been deleted")
	}
	return nil
}

func checkRetry(r *store.Row) error {
	switch {
	case r.Status == wire.Succeeded || r.Status == wire.Cancelled:
		return webhook.Conflict("status", "is %s; to send it again, replay it: POST /webhooks/deliveries/%s/replay", r.Status, r.ID)
	case onlyReplays(r):
		return webhook.Conflict("", "the %s profile never repeats an id after the dead letter; replay it: POST /webhooks/deliveries/%s/replay", r.Format.Profile.Name, r.ID)
	}
	return nil
}

func checkReplay(r *store.Row) error {
	if r.Status.Unfinished() {
		return webhook.Conflict("status", "is %s; retry it, or cancel it before you replay it", r.Status)
	}
	return nil
}

func checkCancel(r *store.Row) error {
	if !r.Status.Unfinished() {
		return webhook.Conflict("status", "is %s; only a pending or retrying delivery can be cancelled", r.Status)
	}
	return nil
}

func checkDismiss(r *store.Row) error {
	switch {
	case r.Status != wire.DeadLetter:
		return webhook.Conflict("status", "is %s; only a dead letter can be dismissed", r.Status)
	case r.Resolution != "":
		return webhook.Conflict("resolution", "is already %s", r.Resolution)
	}
	return nil
}
