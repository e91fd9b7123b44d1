package handlers

import (
	"context"
	"sync"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/schedule"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/queue"
)

// chainPatience is when a task hands back what it has not begun, which another slot may send sooner.
const chainPatience = 200 * time.Millisecond

// chain is the attempts that share one of an endpoint's slots. Most are of one.
type chain struct {
	rows []*store.Row

	mu     sync.Mutex
	begun  int
	closed bool
}

// advance reports whether the next row may be sent, and if so counts it as begun.
func (c *chain) advance() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.begun++
	}
	return !c.closed
}

// close lets no more rows begin.
func (c *chain) close() (begun, rest []*store.Row) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	return c.rows[:c.begun], c.rows[c.begun:]
}

// chainsOf leaves out the attempts that have no row to send. Each chain's first row counts as begun.
func chainsOf(task queue.Task, sendable map[webhook.ID]*store.Row) (chains []*chain) {
	for attempts := range task.EachChain() {
		c := &chain{begun: 1}
		for _, attempt := range attempts {
			if row := sendable[attempt.Delivery]; row != nil {
				c.rows = append(c.rows, row)
			}
		}
		if len(c.rows) > 0 {
			chains = append(chains, c)
		}
	}
	return chains
}

func loadOf(rows ...*store.Row) (load schedule.Load) {
	for _, row := range rows {
		load = load.Plus(schedule.LoadOf(row.Weight))
	}
	return load
}

// follow makes a chain's attempts, each after the last is recorded.
func (h *Handler) follow(ctx context.Context, claim *heldClaim, c *chain, slots queue.Slots) {
	for i, row := range c.rows {
		var next *store.Row
		if i+1 < len(c.rows) {
			next = c.rows[i+1]
		}
		nextHolds := h.attempt(ctx, claim, row, next)
		if slots.Free(loadOf(row)); !nextHolds || !c.advance() {
			return
		}
	}
}

// closeChains lets no more attempts begin, and hands back every attempt of the task that has not.
func (h *Handler) closeChains(ctx context.Context, claim *heldClaim, chains []*chain, slots queue.Slots) {
	begun := make(map[webhook.ID]bool, len(claim.Attempts))
	for _, c := range chains {
		rows, rest := c.close()
		for _, row := range rows {
			begun[row.ID] = true
		}
		slots.Free(loadOf(rest...))
	}
	h.handBack(ctx, claim, func(t protocol.AttemptID) bool { return !begun[t.Delivery] })
}
