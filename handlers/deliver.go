// Package handlers does what the queue's tasks ask for: each attempt, from claim to record.
package handlers

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/recapito-dev/recapito/internal/batch"
	"github.com/recapito-dev/recapito/internal/egress"
	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/schedule"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/telemetry"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/queue"
	"github.com/recapito-dev/recapito/wire"
)

const (
	databaseTimeout = 15 * time.Second
	// faultPause keeps a worker that has run out of something from trying again at full speed.
	faultPause = time.Second
)

// Handler is one worker's queue.Handler.
type Handler struct {
	worker     store.Worker
	db         *store.Store
	sender     *egress.Sender
	notify     func(protocol.Notification)
	recorder   batch.Group[*store.Result]
	goroutines loop.Pool
	quarantine quarantine

	mu    sync.Mutex
	ended []store.Claim // dropped with the next heartbeat, which saves each task a commit
}

// New returns a Handler that tells notify of every attempt.
func New(worker store.Worker, db *store.Store, sender *egress.Sender, notify func(protocol.Notification)) *Handler {
	h := &Handler{worker: worker, db: db, sender: sender, notify: notify, goroutines: make(loop.Pool), quarantine: newQuarantine()}
	h.recorder = batch.Group[*store.Result]{Flush: h.flush, OneToBlame: store.IsRowFault, Flushers: 1, MaxWeight: 1000}
	return h
}

// Deliver implements queue.Handler.
func (h *Handler) Deliver(ctx context.Context, task queue.Task, slots queue.Slots) {
	claim := store.Claim{Task: task.ID, Epoch: task.Epoch, Worker: h.worker.ID, Run: webhook.NewID(), Attempts: task.Attempts}
	defer h.end(claim)
	rows, won := h.claim(ctx, claim)
	unused := schedule.Load{Attempts: len(task.Attempts), Bytes: task.Bytes}
	if !won {
		slots.Free(unused)
		return
	}
	h.notify(protocol.Requeued(task.ID, task.Excess)) // only the run that wins may speak for the task
	held, chains := &heldClaim{Claim: claim, left: task.Attempts}, chainsOf(task, rows)
	var running sync.WaitGroup
	for _, c := range chains {
		unused = unused.Minus(loadOf(c.rows...))
		running.Add(1)
		h.goroutines.Go(func() {
			defer running.Done()
			h.follow(ctx, held, c, slots)
		})
	}
	slots.Free(unused)
	handBack := sync.OnceFunc(func() { h.closeChains(ctx, held, chains, slots) })
	defer time.AfterFunc(chainPatience, handBack).Stop()
	running.Wait()
	handBack()
}

// claim returns the rows to send.
func (h *Handler) claim(ctx context.Context, claim store.Claim) (sendable map[webhook.ID]*store.Row, won bool) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	rows, won, err := h.db.Claim(ctx, claim)
	if err != nil {
		slog.Warn("could not claim a task; its deliveries will be released again", "error", err)
	}
	sendable = make(map[webhook.ID]*store.Row, len(rows))
	for _, row := range rows {
		if endpoint := row.Endpoint(); endpoint != nil && endpoint.Active() {
			sendable[row.ID] = row
		}
	}
	return sendable, won
}

// attempt is the one path of every attempt: first, retried or manual. It reports whether next, which
// may be nil, can follow it.
func (h *Handler) attempt(ctx context.Context, claim *heldClaim, row, next *store.Row) (nextHolds bool) {
	putOff := func() { h.handBack(ctx, claim, func(t protocol.AttemptID) bool { return t.Delivery == row.ID }) }
	if row.Crashes >= maxCrashes {
		h.giveUp(ctx, row)
		putOff()
		return false
	}
	if !h.quarantine.enter(ctx, row.Crashes) {
		putOff()
		return false
	}
	defer h.quarantine.leave(row.Crashes)
	outcome, err := h.sendSuspecting(ctx, row)
	if err != nil {
		if ctx.Err() == nil {
			slog.Warn("could not make an attempt, through a fault on this side; it goes again, unspent", "delivery", row.ID, "tenant", row.Event.Tenant, "error", err)
		}
		loop.Sleep(ctx, faultPause)
		putOff()
		return false
	}
	endpoint := row.Endpoint()
	result := &store.Result{Task: claim.Task, Run: claim.Run, Delivery: &row.Delivery, Outcome: outcome, Next: next}
	result.Decision = webhook.Decide(&row.Delivery, endpoint, outcome)
	if result.Decision.SwitchOff {
		// First, so that the slot that the record frees is not filled again.
		persist(ctx, row, func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
			defer cancel()
			notification, err := h.db.SwitchOff(ctx, endpoint, "the receiver answered 410 Gone", !webhook.IsNotice(row.Event.Type))
			h.notify(notification)
			return err
		})
	}
	persist(ctx, row, func(ctx context.Context) error { return h.recorder.Do(ctx, result, 1) })
	telemetry.Attempted(ctx, &row.Delivery, outcome, result.Decision)
	return result.NextHolds
}

// send returns an error if the attempt must not count.
func (h *Handler) send(ctx context.Context, row *store.Row) (outcome webhook.Outcome, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("an attempt panicked", "delivery", row.ID, "tenant", row.Event.Tenant, "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
			now := time.Now()
			outcome = webhook.Outcome{StartedAt: now, FinishedAt: now, ErrorCode: wire.Internal, ErrorMessage: "Recapito failed; see the worker's log"}
		}
	}()
	outcome, err = h.sender.Send(ctx, &row.Delivery, row.Endpoint(), row.Tenant.Secrets)
	if ctx.Err() != nil && outcome.StatusCode == 0 {
		err = ctx.Err() // abandoned at shutdown
	}
	return outcome, err
}

// DeliveryState implements queue.Handler.
func (h *Handler) DeliveryState(ctx context.Context, delivery webhook.ID) (store.DeliveryState, error) {
	states, err := h.db.DeliveryStates(ctx, []webhook.ID{delivery})
	return states[delivery], err
}
