package handlers

import (
	"context"
	"sync"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/schedule"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// chainPatience is when a task requeues what it has not begun, which another slot may send sooner.
const chainPatience = 200 * time.Millisecond

// chain is the attempts that share one of an endpoint's slots. Most are of one.
type chain struct {
	rows    []*store.Row
	startAt time.Time // set under a rate limit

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

// chainsOf leaves out the attempts that have no row to send. Each chain's first row counts as begun, so
// it also leaves out leading rows that are behind another of their ordering group.
func chainsOf(task protocol.Task, sendable map[webhook.ID]*store.Row) (chains []*chain) {
	for attempts := range task.EachChain() {
		c := &chain{begun: 1}
		for _, attempt := range attempts {
			if row := sendable[attempt.Delivery]; row != nil && (len(c.rows) > 0 || !row.BehindAnother) {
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
func (h *Handler) follow(ctx context.Context, claim *claim, c *chain) {
	if !c.startAt.IsZero() {
		loop.Sleep(ctx, time.Until(c.startAt))
	}
	for i, row := range c.rows {
		var next *store.Row
		if i+1 < len(c.rows) {
			next = c.rows[i+1]
		}
		nextHolds := h.attempt(ctx, claim, row, next, func() error { return h.ready(ctx, c) })
		if h.slots.free(loadOf(row)); !nextHolds || !c.advance() {
			return
		}
	}
}

// closeChains lets no more attempts begin, and requeues every attempt of the task that has not.
func (h *Handler) closeChains(claim *claim, chains []*chain) {
	begun := map[webhook.ID]bool{}
	for _, c := range chains {
		rows, rest := c.close()
		for _, row := range rows {
			begun[row.ID] = true
		}
		h.slots.free(loadOf(rest...))
	}
	h.requeue(claim, func(attempt protocol.AttemptID) bool { return !begun[attempt.Delivery] })
}
