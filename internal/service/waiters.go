package service

import (
	"context"
	"sync"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// waiters is the polls that wait in this process, by endpoint. A wake goes to one of an endpoint's polls, and each
// passes it on when it ends. So a thousand polls cost the database about one look for each change.
type waiters struct {
	mu         sync.Mutex
	byEndpoint map[webhook.ID]*waiting
	// stopping is closed when the process should answer them all.
	stopping chan struct{}
}

type waiting struct {
	woken loop.Signal
	polls int
}

func newWaiters() *waiters {
	return &waiters{byEndpoint: map[webhook.ID]*waiting{}, stopping: make(chan struct{})}
}

func (w *waiters) join(endpoint webhook.ID) (woken loop.Signal, leave func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	group := w.byEndpoint[endpoint]
	if group == nil {
		group = &waiting{woken: loop.NewSignal()}
		w.byEndpoint[endpoint] = group
	}
	group.polls++
	return group.woken, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if group.polls--; group.polls == 0 {
			delete(w.byEndpoint, endpoint)
		}
		group.woken.Raise()
	}
}

func (w *waiters) wake(endpoints []webhook.ID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, endpoint := range endpoints {
		if group := w.byEndpoint[endpoint]; group != nil {
			group.woken.Raise()
		}
	}
}

// WakePolls passes on the leader's wakes until ctx ends, and then answers every poll that waits. The leader's sweep covers for one that is missed.
func (s *Service) WakePolls(ctx context.Context, listen func(context.Context, func(endpoints []webhook.ID)) error) {
	defer close(s.waiters.stopping)
	loop.Every(ctx, time.Second, "listen for what wakes polls", func(ctx context.Context) error { return listen(ctx, s.waiters.wake) })
}
