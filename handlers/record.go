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
	firstPause   = 100 * time.Millisecond
	longestPause = 2 * time.Second
)

// persist repeats write until it works or the worker stops. The claim is held meanwhile, so a
// receiver is not called again just because its answer could not be stored.
func (h *Handler) persist(row *store.Row, write func(context.Context) error) (stored bool) {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := write(context.Background())
		if err == nil {
			return true
		}
		slog.Warn("could not record an attempt; trying again", "delivery", row.ID, "tenant", row.Event.Tenant, "error", err)
		h.notify(protocol.Notification{CannotRecord: true})
		if !loop.Sleep(h.running, pause) {
			return false
		}
	}
}

func (h *Handler) flush(records []*store.Record) error {
	notification, err := h.db.Record(context.Background(), records)
	if err == nil {
		h.notify(notification)
	}
	return err
}
