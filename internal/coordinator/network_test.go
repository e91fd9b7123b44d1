package coordinator

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// network plays Redis. It loses, delays and doubles what its faults say.
type network struct {
	faults faults

	mu        sync.Mutex
	random    *rand.Rand
	pending   []protocol.Task
	paused    bool
	listeners map[*func(protocol.Notification)]bool
}

func (n *network) chance(p float64) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.random.Float64() < p
}

func (n *network) upTo(limit time.Duration) time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	return time.Duration(n.random.Int64N(int64(limit) + 1))
}

func (n *network) carry(arrive func()) {
	if n.chance(n.faults.lost) {
		return
	}
	if n.chance(n.faults.late) {
		time.AfterFunc(n.upTo(n.faults.delay), arrive)
	} else {
		arrive()
	}
	if n.chance(n.faults.doubled) {
		time.AfterFunc(n.upTo(n.faults.delay), arrive)
	}
}

func (n *network) dequeue() (task protocol.Task, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if ok = len(n.pending) > 0 && !n.paused; ok {
		task, n.pending = n.pending[0], n.pending[1:]
	}
	return task, ok
}

func (n *network) wipe() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pending, n.paused = nil, false
}

// link is one process's Queue.
type link struct {
	*network
	process *process
}

func (l link) HoldOwnership(context.Context) error { return l.process.run() }

func (l link) Enqueue(_ context.Context, task protocol.Task) error {
	if err := l.process.run(); err != nil {
		return err
	}
	l.carry(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.pending = append(l.pending, task)
	})
	return nil
}

func (l link) Missing(_ context.Context, tasks []webhook.ID) ([]webhook.ID, error) {
	err := l.process.run()
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(tasks), func(id webhook.ID) bool {
		return slices.ContainsFunc(l.pending, func(task protocol.Task) bool { return task.ID == id })
	}), err
}

func (l link) MirrorPause(_ context.Context, paused bool) (bool, error) {
	err := l.process.run()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.paused = paused
	return false, err
}

func (l link) Publish(_ context.Context, notification protocol.Notification) error {
	if err := l.process.run(); err != nil {
		return err
	}
	l.carry(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for heard := range l.listeners {
			(*heard)(notification)
		}
	})
	return nil
}

func (l link) WakePollers(context.Context, []webhook.ID) error { return l.process.run() }

func (l link) Listen(ctx context.Context, subscribed func(), heard func(protocol.Notification)) error {
	set := func(listening bool) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.listeners[&heard] = true; !listening {
			delete(l.listeners, &heard)
		}
	}
	set(true)
	defer set(false)
	subscribed()
	<-ctx.Done()
	return nil
}
