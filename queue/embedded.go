package queue

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// Embedded is a Redis in this process. It keeps nothing on disk: the rows rebuild it.
type Embedded struct {
	server   *miniredis.Miniredis
	password string
}

// StartEmbedded listens on a free loopback port, with a password that only this process knows.
func StartEmbedded() (*Embedded, error) {
	e := &Embedded{server: miniredis.NewMiniRedis(), password: rand.Text()}
	e.server.RequireAuth(e.password)
	return e, e.server.Start()
}

// Queue connects to the server.
func (e *Embedded) Queue(deployment webhook.ID) *Queue {
	q := New(e.dialer(), deployment)
	q.embedded = true
	return q
}

// IsEmbedded reports whether the queue's Redis is in this process.
func (q *Queue) IsEmbedded() bool { return q.embedded }

func (e *Embedded) dialer() Dialer {
	return func() redis.UniversalClient {
		return redis.NewClient(&redis.Options{Addr: e.server.Addr(), Password: e.password, ContextTimeoutEnabled: true})
	}
}

// Run expires keys, which miniredis does only when told that time has passed.
func (e *Embedded) Run(ctx context.Context) {
	for loop.Sleep(ctx, time.Second) {
		e.server.FastForward(time.Second)
	}
}

// Close stops the server.
func (e *Embedded) Close() { e.server.Close() }
