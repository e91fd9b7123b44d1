package handlers

import (
	"context"
	"log/slog"
	"sync"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store"
)

// heldClaim is a claim that this worker has won.
type heldClaim struct {
	store.Claim

	mu   sync.Mutex
	left []protocol.AttemptID // not handed back
}

// handBack gives up the chosen attempts with their attempts unspent, so that the leader releases them again.
func (h *Handler) handBack(ctx context.Context, claim *heldClaim, chosen func(protocol.AttemptID) bool) {
	claim.mu.Lock()
	defer claim.mu.Unlock()
	narrowed := claim.Claim
	narrowed.Attempts = make([]protocol.AttemptID, 0, len(claim.left))
	var given []protocol.AttemptID
	for _, attempt := range claim.left {
		if chosen(attempt) {
			given = append(given, attempt)
		} else {
			narrowed.Attempts = append(narrowed.Attempts, attempt)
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
	claim.left = narrowed.Attempts
	h.notify(protocol.Requeued(claim.Task, given))
}
