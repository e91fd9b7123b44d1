package handlers

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// claim is this worker's hold on a task's attempts.
type claim struct {
	task     webhook.ID
	recorded *atomic.Int64

	// lock is held across a call to the store. A mutex would stop the simulation's clock.
	lock chan struct{}
	held []protocol.AttemptID // all but those that were requeued
}

// claim returns the rows to send, by their ids.
func (h *Handler) claim(ctx context.Context, task protocol.Task) (sendable map[webhook.ID]*store.Row, won bool) {
	rows, won, err := h.db.Claim(ctx, task, h.worker.ID)
	if err != nil {
		slog.Warn("could not claim a task; its deliveries will be released again", "error", err)
		h.liveness.noteFailedCall()
		return nil, false
	}
	sendable = make(map[webhook.ID]*store.Row, len(rows))
	for _, row := range rows {
		if endpoint := row.Endpoint(); endpoint != nil && endpoint.Takes(&row.Delivery) {
			sendable[row.ID] = row
		} else {
			h.notify(protocol.Notification{Wakes: []protocol.Wake{{Endpoint: row.EndpointKey, Version: protocol.AnyVersion}}})
		}
	}
	// The leader went by the limits that it knew. After an edit it must decide again.
	for _, attempt := range task.Attempts {
		if row := sendable[attempt.Delivery]; row != nil && row.Endpoint().Edits() > attempt.Edits {
			delete(sendable, attempt.Delivery)
			h.notify(protocol.Edited(row.Endpoint()))
		}
	}
	return sendable, won
}

// requeue gives up the chosen attempts unspent, so that the leader releases them again.
func (h *Handler) requeue(claim *claim, chosen func(protocol.AttemptID) bool) {
	claim.lock <- struct{}{}
	defer func() { <-claim.lock }()
	var kept, given []protocol.AttemptID
	for _, attempt := range claim.held {
		if chosen(attempt) {
			given = append(given, attempt)
		} else {
			kept = append(kept, attempt)
		}
	}
	if len(given) == 0 || h.running.Err() != nil {
		return
	}
	// The claim goes first, or the next term would take them to be in flight.
	if err := h.db.ShrinkClaim(h.running, claim.task, h.worker.ID, kept); err != nil {
		slog.Warn("could not requeue some deliveries; they go again when their task has ended", "error", err)
		return
	}
	claim.held = kept
	h.notify(protocol.Requeued(claim.task, given))
}

func (h *Handler) requeueRow(claim *claim, row *store.Row) {
	h.requeue(claim, func(attempt protocol.AttemptID) bool { return attempt.Delivery == row.ID })
}
