package api

import (
	"context"
	"net/http"
	"time"

	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/queue"
	"github.com/recapito-dev/recapito/wire"
)

const (
	databaseProbe = 2 * time.Second
	// redisProbe keeps the answer inside the second that orchestrators wait by default.
	redisProbe = 200 * time.Millisecond
)

type probes struct {
	db         *store.Store
	queue      *queue.Queue
	stall      func() string
	needsRedis bool
}

func (p probes) routes() []route {
	return []route{
		{"getHealth", get, "/healthz", access{}, 200, "Check that the process runs", handle(func(*call, none) (wire.Health, error) { return wire.Health{Status: "ok"}, nil })},
		{"getReadiness", get, "/readyz", access{}, 200, "Check that it can accept events", handle(p.ready)},
	}
}

func (p probes) ready(c *call, _ none) (wire.Health, error) {
	answers := func(ping func(context.Context) error, limit time.Duration) bool {
		ctx, cancel := context.WithTimeout(c.ctx(), limit)
		defer cancel()
		return ping(ctx) == nil
	}
	silent := "the database"
	if answers(p.db.Ping, databaseProbe) {
		if answers(p.queue.Ping, redisProbe) {
			if reason := p.stall(); reason != "" {
				return wire.Health{Status: "stalled", Reason: reason}, nil
			}
			return wire.Health{Status: "ok"}, nil
		}
		if silent = "Redis"; !p.needsRedis {
			return wire.Health{Status: "degraded", Reason: p.stall()}, nil
		}
	}
	return wire.Health{}, &webhook.Refusal{Status: http.StatusServiceUnavailable, Code: "UNAVAILABLE", Problem: silent + " does not answer"}
}
