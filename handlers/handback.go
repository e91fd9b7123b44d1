package handlers

import (
	"context"
	"log/slog"
	"sync"

	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// heldClaim is a claim that this worker has won.
type heldClaim struct {
	store.Claim

	mu   sync.Mutex
	left []webhook.Ticket // not handed back
}

// handBack gives up the chosen tickets with their attempts unspent, so that the leader releases them again.
func (h *Handler) handBack(ctx context.Context, claim *heldClaim, chosen func(webhook.Ticket) bool) {
	claim.mu.Lock()
	defer claim.mu.Unlock()
	narrowed := claim.Claim
	narrowed.Tickets = make([]webhook.Ticket, 0, len(claim.left))
	var given []webhook.Ticket
	for _, ticket := range claim.left {
		if chosen(ticket) {
			given = append(given, ticket)
		} else {
			narrowed.Tickets = append(narrowed.Tickets, ticket)
		}
	}
	if len(given) == 0 || ctx.Err() != nil {
		return
	}
	// The claim goes first, or the next epoch would take them to be in flight.
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	if err := h.db.Narrow(ctx, narrowed); err != nil {
		slog.Warn("could not hand back some deliveries; they go again when their task has ended", "error", err)
		return
	}
	claim.left = narrowed.Tickets
	h.report(webhook.Skipped(claim.Task, given))
}
