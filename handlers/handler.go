// Package handlers is a worker: it claims tasks, makes their attempts, and records them.
package handlers

import (
	"context"
	"sync"
	"time"

	"github.com/recapito-dev/recapito/internal/batch"
	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const (
	// With recordGrace, a worker stops inside the 10 s that container runtimes allow.
	attemptGrace = 8 * time.Second
	recordGrace  = time.Second
	// recordsPerCommit closes a batch of records.
	recordsPerCommit = 1000
)

// Store is the database. store.RunQueue documents each call.
type Store interface {
	Heartbeat(ctx context.Context, worker protocol.Worker, recorded, unfinished []webhook.ID) error
	Retire(ctx context.Context, worker webhook.ID) error
	Claim(ctx context.Context, task protocol.Task, worker webhook.ID) (rows []*store.Row, won bool, err error)
	ShrinkClaim(ctx context.Context, task, worker webhook.ID, kept []protocol.AttemptID) error
	ReserveSends(ctx context.Context, endpoint webhook.ID, count int, gap, limit time.Duration) (wait time.Duration, reserved bool, err error)
	Record(ctx context.Context, records []*store.Record) (protocol.Notification, error)
	SetCrashes(ctx context.Context, attempt protocol.AttemptID, crashes int) error
	End(ctx context.Context, rows []*store.Row, how store.Ending) (notification protocol.Notification, ended int, err error)
	SwitchOff(ctx context.Context, judged *webhook.Endpoint, reason string, notify bool) (protocol.Notification, error)
	DeliveryStates(ctx context.Context, deliveries []webhook.ID) (map[webhook.ID]protocol.DeliveryState, error)
}

// Sender makes one request. Its error means a fault on this side, which must not count as an attempt.
type Sender interface {
	Send(ctx context.Context, delivery *webhook.Delivery, endpoint *webhook.Endpoint, secrets map[string]string, ready func() error) (webhook.Outcome, error)
}

// Handler is one worker's queue.Handler.
type Handler struct {
	worker     protocol.Worker
	db         Store
	sender     Sender
	notify     func(protocol.Notification)
	slots      *slots
	liveness   *liveness
	recorder   batch.Group[*store.Record]
	quarantine quarantine

	// running ends when a stopping worker abandons its attempts.
	running context.Context //nolint:containedctx // tasks outlive the calls that start them
	abandon context.CancelFunc
	tasks   sync.WaitGroup

	mu       sync.Mutex
	stopping bool
	active   map[webhook.ID]bool
	// ended says of each task that has ended whether it recorded all its attempts. Its claim goes with the next
	// heartbeat, which saves each task a commit.
	ended map[webhook.ID]bool
}

// New returns a Handler that tells notify of every attempt. It takes no task before Join.
func New(worker protocol.Worker, db Store, sender Sender, notify func(protocol.Notification)) *Handler {
	h := &Handler{
		worker: worker, db: db, sender: sender, notify: notify, slots: newSlots(worker.Concurrency),
		quarantine: newQuarantine(), active: map[webhook.ID]bool{}, ended: map[webhook.ID]bool{},
	}
	h.running, h.abandon = context.WithCancel(context.Background())
	h.liveness = newLiveness(h.running)
	h.recorder = batch.Group[*store.Record]{Flush: h.flush, OneToBlame: store.IsRowFault, Flushers: 1, MaxWeight: recordsPerCommit}
	return h
}

// Run keeps the worker's claims alive until ctx ends. Then it gives the attempts in flight attemptGrace
// to finish, abandons the rest, and gives up its claims.
func (h *Handler) Run(ctx context.Context) {
	beating, stopBeating := context.WithCancel(context.WithoutCancel(ctx))
	defer stopBeating()
	go func() {
		<-ctx.Done()
		h.mu.Lock()
		h.stopping = true
		h.mu.Unlock()
		defer time.AfterFunc(attemptGrace, h.abandon).Stop()
		defer time.AfterFunc(attemptGrace+recordGrace, stopBeating).Stop()
		h.tasks.Wait()
		stopBeating()
	}()
	loop.Every(beating, heartbeatEvery, "reach the database, so this worker takes no tasks", h.beat)
	h.abandon()
	h.retire(context.WithoutCancel(ctx))
}

// AwaitRoom implements queue.Handler. A worker that cannot reach the database leaves the tasks to others.
func (h *Handler) AwaitRoom(ctx context.Context) bool {
	for !h.liveness.isFresh() {
		if !loop.Sleep(ctx, heartbeatEvery/20) {
			return false
		}
	}
	return h.slots.await(ctx)
}

// begin refuses a task that asynq gives out again while it still runs here.
func (h *Handler) begin(task webhook.ID) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stopping || h.active[task] {
		return false
	}
	h.active[task] = true
	h.tasks.Add(1)
	return true
}

func (h *Handler) end(task webhook.ID, recordedAll bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.active, task)
	h.ended[task] = recordedAll
	h.tasks.Done()
}

// DeliveryState implements queue.Handler.
func (h *Handler) DeliveryState(ctx context.Context, delivery webhook.ID) (protocol.DeliveryState, error) {
	states, err := h.db.DeliveryStates(ctx, []webhook.ID{delivery})
	return states[delivery], err
}
