package handlers

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// paceHorizon is how far ahead a worker reserves times under a rate limit. It requeues an attempt that would wait longer.
const paceHorizon = 500 * time.Millisecond

// startTolerance is how late an attempt may start without a new start time.
const startTolerance = 100 * time.Millisecond

// pace gives a start time to each attempt of an endpoint with a rate limit, and leaves out those that get none.
// The leader releases at that rate too, but tasks can pile up in the queue, and a new leader knows nothing of the last send.
func (h *Handler) pace(ctx context.Context, chains []*chain) []*chain {
	limited := map[*webhook.Endpoint][]*chain{}
	for _, c := range chains {
		if endpoint := c.rows[0].Endpoint(); endpoint.Settings.RateLimit != nil {
			limited[endpoint] = append(limited[endpoint], c) // such an endpoint's chains are of one
		}
	}
	var reserving sync.WaitGroup
	for endpoint, waiting := range limited {
		reserving.Go(func() { h.reserve(ctx, endpoint, waiting) })
	}
	reserving.Wait()
	return slices.DeleteFunc(chains, func(c *chain) bool { return limited[c.rows[0].Endpoint()] != nil && c.startAt.IsZero() })
}

func (h *Handler) reserve(ctx context.Context, endpoint *webhook.Endpoint, chains []*chain) {
	gap := time.Duration(float64(time.Second) / *endpoint.Settings.RateLimit)
	chains = chains[:min(len(chains), 1+int(paceHorizon/max(gap, 1)))]
	wait, reserved, err := h.db.ReserveSends(ctx, endpoint.Key, len(chains), gap, paceHorizon)
	if err != nil {
		slog.Warn("could not pace an endpoint's attempts; they will be released again", "tenant", endpoint.Tenant, "endpoint", endpoint.ID, "error", err)
	}
	if !reserved {
		return
	}
	first := time.Now().Add(wait)
	for i, c := range chains {
		c.startAt = first.Add(time.Duration(i) * gap)
	}
}

var errNoStartTime = errors.New("the rate limit has no start time left")

// ready is the last check before a request. An attempt that has missed its start time, as while it waited for
// a token, reserves another. Late attempts would otherwise go all at once.
func (h *Handler) ready(ctx context.Context, c *chain) error {
	if !c.startAt.IsZero() && time.Since(c.startAt) > startTolerance {
		c.startAt = time.Time{}
		if h.reserve(ctx, c.rows[0].Endpoint(), []*chain{c}); c.startAt.IsZero() {
			return errNoStartTime
		}
		loop.Sleep(ctx, time.Until(c.startAt))
	}
	h.liveness.expireIfDue()
	return ctx.Err()
}
