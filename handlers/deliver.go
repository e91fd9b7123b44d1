package handlers

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/schedule"
)

// Deliver implements queue.Handler. A task that it does not claim loses nothing: the leader releases its deliveries again.
func (h *Handler) Deliver(task protocol.Task, admitted func()) {
	if !h.begin(task.ID) {
		admitted()
		return
	}
	var recorded atomic.Int64
	released := len(task.Attempts)
	defer func() { h.end(task.ID, int(recorded.Load()) == released) }()

	ctx := h.liveness.context()
	excess := h.slots.admit(&task)
	admitted()
	unused := schedule.Load{Attempts: len(task.Attempts), Bytes: task.Bytes}
	rows, won := h.claim(ctx, task)
	if !won {
		h.slots.free(unused)
		return
	}
	h.notify(protocol.Requeued(task.ID, excess)) // only the run that wins may speak for the task
	claim, chains := &claim{task: task.ID, held: task.AttemptIDs(), recorded: &recorded, lock: make(chan struct{}, 1)}, chainsOf(task, rows)
	chains = h.pace(ctx, chains)
	var running sync.WaitGroup
	for _, c := range chains {
		unused = unused.Minus(loadOf(c.rows...))
		running.Go(func() { h.follow(ctx, claim, c) })
	}
	h.slots.free(unused)
	closed := make(chan struct{})
	patience := time.AfterFunc(chainPatience, func() { h.closeChains(claim, chains); close(closed) })
	if running.Wait(); patience.Stop() {
		h.closeChains(claim, chains)
	} else {
		<-closed
	}
}
