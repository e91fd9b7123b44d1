package handlers

import (
	"context"
	"log/slog"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store"
)

const (
	heartbeatPause = time.Second
	retireTimeout  = 500 * time.Millisecond
)

// Join makes the worker known to the leader. It must come before the first task.
func (h *Handler) Join(ctx context.Context) error {
	defer h.notify(protocol.Notification{Workers: true})
	return h.beat(ctx)
}

// KeepClaims keeps the worker's claims alive until ctx ends, and then hands back those that are left.
func (h *Handler) KeepClaims(ctx context.Context) {
	loop.Every(ctx, heartbeatPause, "write the worker's heartbeat", h.beat)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), retireTimeout)
	defer cancel()
	if err := h.db.Retire(ctx, h.worker.ID); err != nil {
		slog.Warn("could not hand back the worker's claims; they will lapse", "error", err)
	}
	h.notify(protocol.Notification{Workers: true})
}

func (h *Handler) beat(ctx context.Context) error {
	h.mu.Lock()
	ended := h.ended
	h.ended = nil
	h.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout/3)
	defer cancel()
	err := h.db.Heartbeat(ctx, h.worker, ended)
	if err != nil {
		h.end(ended...)
	}
	return err
}

func (h *Handler) end(claims ...store.Claim) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ended = append(h.ended, claims...)
}
