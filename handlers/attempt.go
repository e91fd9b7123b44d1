package handlers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/telemetry"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// faultPause keeps a worker that has run out of something from trying again at full speed.
const faultPause = time.Second

// attempt is the one path of every attempt: first, retried or manual. It reports whether next, which
// may be nil, can follow it. If ctx ends before the receiver has answered, the attempt is requeued unspent.
func (h *Handler) attempt(ctx context.Context, claim *claim, row, next *store.Row, ready func() error) (nextHolds bool) {
	if row.Crashes >= maxCrashes {
		h.giveUp(row)
		h.requeueRow(claim, row)
		return false
	}
	if !h.quarantine.enter(ctx, row.Crashes) {
		h.requeueRow(claim, row)
		return false
	}
	defer h.quarantine.leave(row.Crashes)
	outcome, err := h.sendSuspecting(ctx, row, ready)
	if err != nil {
		if ctx.Err() == nil && !errors.Is(err, errNoStartTime) {
			slog.Warn("could not make an attempt, through a fault on this side; it goes again, unspent", "delivery", row.ID, "tenant", row.Event.Tenant, "error", err)
			loop.Sleep(ctx, faultPause)
		}
		h.requeueRow(claim, row)
		return false
	}
	endpoint := row.Endpoint()
	record := &store.Record{Task: claim.task, Worker: h.worker.ID, Delivery: &row.Delivery, EndpointVersion: endpoint.Version, Outcome: outcome, Next: next}
	record.Decision = webhook.Decide(&row.Delivery, endpoint, outcome)
	if record.Decision.SwitchOff {
		// First, so that the slot that the record frees is not filled again.
		h.persist(row, func(ctx context.Context) error {
			notification, err := h.db.SwitchOff(ctx, endpoint, "the receiver answered 410 Gone", !webhook.IsNotice(row.Event.Type))
			h.notify(notification)
			return err
		})
	}
	if h.persist(row, func(ctx context.Context) error { return h.recorder.Do(ctx, record, 1) }) {
		claim.recorded.Add(1)
	}
	telemetry.Attempted(ctx, &row.Delivery, outcome, record.Decision)
	return record.NextHolds
}

// send returns an error if the attempt must not count.
func (h *Handler) send(ctx context.Context, row *store.Row, ready func() error) (outcome webhook.Outcome, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("an attempt panicked", "delivery", row.ID, "tenant", row.Event.Tenant, "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
			now := time.Now()
			outcome = webhook.Outcome{StartedAt: now, FinishedAt: now, ErrorCode: wire.Internal, ErrorMessage: "the sender failed; its worker's log says why"}
		}
	}()
	outcome, err = h.sender.Send(ctx, &row.Delivery, row.Endpoint(), row.Tenant.Secrets, ready)
	if ctx.Err() != nil && outcome.StatusCode == 0 {
		err = ctx.Err() // abandoned
	}
	return outcome, err
}
