package handlers

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const (
	heartbeatEvery = time.Second
	retireTimeout  = 500 * time.Millisecond
	// freshFor is how long after its last heartbeat a worker takes tasks.
	freshFor = 3 * time.Second
	// aliveFor is how long after it a worker goes on with attempts. It must stop before the leader gives them to another.
	aliveFor = protocol.WorkerTimeout - time.Second
)

// Join makes the worker known to the leader.
func (h *Handler) Join(ctx context.Context) error {
	defer h.notify(protocol.Notification{Workers: true})
	return h.beat(ctx)
}

func (h *Handler) beat(ctx context.Context) error {
	var recorded, unfinished []webhook.ID
	h.mu.Lock()
	for task, recordedAll := range h.ended {
		if recordedAll {
			recorded = append(recorded, task)
		} else {
			unfinished = append(unfinished, task)
		}
	}
	h.mu.Unlock()
	sent := time.Now()
	if err := h.db.Heartbeat(ctx, h.worker, recorded, unfinished); err != nil {
		return err
	}
	h.liveness.extend(sent)
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, task := range slices.Concat(recorded, unfinished) {
		delete(h.ended, task)
	}
	return nil
}

func (h *Handler) retire(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, retireTimeout)
	defer cancel()
	if err := h.db.Retire(ctx, h.worker.ID); err != nil {
		slog.Warn("could not give up the worker's claims; they will lapse", "error", err)
	}
	h.notify(protocol.Notification{Workers: true})
}

// liveness is whether the leader still counts this worker as alive, as far as the worker can tell.
type liveness struct {
	mu         sync.Mutex
	heartbeat  time.Time // when the last one that was stored was sent
	callFailed bool      // a call has failed since
	timer      *time.Timer
	// alive ends aliveFor after a heartbeat that no other follows. The next heartbeat replaces it.
	parent, alive context.Context //nolint:containedctx // see above
	expire        context.CancelFunc
}

func newLiveness(parent context.Context) *liveness {
	l := &liveness{parent: parent}
	l.alive, l.expire = context.WithCancel(parent)
	l.timer = time.AfterFunc(aliveFor, l.expireIfDue)
	return l
}

func (l *liveness) extend(heartbeat time.Time) {
	l.expireIfDue() // the claims may have been dropped before this heartbeat arrived
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.alive.Err() != nil {
		l.alive, l.expire = context.WithCancel(l.parent)
	}
	l.heartbeat, l.callFailed = heartbeat, false
	l.timer.Reset(time.Until(heartbeat.Add(aliveFor)))
}

// expireIfDue is also called before each request, since a process that thaws may run that before the timer.
func (l *liveness) expireIfDue() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.heartbeat) >= aliveFor {
		l.expire()
	}
}

func (l *liveness) context() context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.alive
}

func (l *liveness) noteFailedCall() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.callFailed = true
}

func (l *liveness) isFresh() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.callFailed && time.Since(l.heartbeat) < freshFor
}
