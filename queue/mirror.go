package queue

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/telemetry"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	// tabCap is asynq's own cap on the archive. The Retry tab gets the same.
	tabCap         = 9999
	tabsPause      = 50 * time.Millisecond
	reconcileEvery = 30 * time.Second
	// A step is small while many attempts finish between steps, because they matter more than the mirror.
	idleStep, busyStep, busyAttempts = 100, 4, 25
)

var tabKeys = map[wire.Status]string{wire.Retrying: retryKey, wire.DeadLetter: archivedKey}

// Rows is what the mirror reads of the database.
type Rows interface {
	DeliveryStates(ctx context.Context, deliveries []webhook.ID) (map[webhook.ID]protocol.DeliveryState, error)
	NewestIDs(ctx context.Context, status wire.Status, limit int) ([]webhook.ID, error)
}

// Mirror gives each retrying delivery and each unresolved dead letter a task of its own, so that asynqmon's Retry and Archived tabs
// show the rows. Deliveries never depend on these tasks.
type Mirror struct {
	queue *Queue
	db    Rows

	mu       sync.Mutex
	outdated []webhook.ID // oldest first
	queued   map[webhook.ID]bool
	attempts int // since the last step

	nextCheck, nextReconcile time.Time
	paused                   bool // at the last check
}

// NewMirror returns a Mirror that does nothing until Run.
func NewMirror(q *Queue, db Rows) *Mirror {
	return &Mirror{queue: q, db: db, queued: map[webhook.ID]bool{}}
}

// Note is told of changed deliveries. It drops what does not fit; reconcile finds it again.
func (m *Mirror) Note(changed []webhook.ID, attempts int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.attempts += attempts
	for _, id := range changed {
		if !m.queued[id] && len(m.outdated) < 3*tabCap {
			m.queued[id], m.outdated = true, append(m.outdated, id)
		}
	}
}

func (m *Mirror) take() []webhook.ID {
	m.mu.Lock()
	defer m.mu.Unlock()
	step := idleStep
	if m.attempts > busyAttempts {
		step = busyStep
	}
	taken := m.outdated[:min(step, len(m.outdated))]
	m.outdated, m.attempts = m.outdated[len(taken):], 0
	for _, id := range taken {
		delete(m.queued, id)
	}
	return taken
}

// Run keeps the tabs up to date until ctx ends.
func (m *Mirror) Run(ctx context.Context) {
	loop.Every(ctx, tabsPause, "update asynqmon's tabs", func(ctx context.Context) error {
		err := m.check(ctx, time.Now())
		if taken := m.take(); err == nil && len(taken) > 0 {
			err = m.refresh(ctx, taken)
		}
		if err != nil {
			m.nextReconcile = time.Time{}
			loop.Sleep(ctx, time.Second)
		}
		return err
	})
}

// check compares the tabs with the rows from time to time, and at once if Redis has been emptied, or a pause has begun or ended.
func (m *Mirror) check(ctx context.Context, now time.Time) error {
	if now.Before(m.nextCheck) {
		return nil
	}
	m.nextCheck = now.Add(time.Second)
	if paused, err := m.queue.redis.Exists(ctx, pausedKey).Result(); err != nil {
		return failed("read the pause", err)
	} else if m.paused != (paused > 0) {
		m.paused, m.nextReconcile = paused > 0, time.Time{}
	}
	emptied, err := m.queue.list(ctx)
	if emptied {
		slog.Warn("Redis has been emptied; the queue is being rebuilt from the database")
		telemetry.QueueRebuilt()
	} else if err != nil || now.Before(m.nextReconcile) {
		return err
	}
	m.nextReconcile = now.Add(reconcileEvery)
	for status, key := range tabKeys {
		if err := m.reconcile(ctx, status, key); err != nil {
			return err
		}
	}
	return nil
}

// reconcile notes the tasks in a tab that no longer belong there, and the newest rows that it lacks and has room for.
func (m *Mirror) reconcile(ctx context.Context, status wire.Status, key string) error {
	members, err := m.queue.redis.ZRange(ctx, key, 0, -1).Result()
	if err != nil {
		return failed("read a tab", err)
	}
	newest, err := m.db.NewestIDs(ctx, status, tabCap)
	if err != nil {
		return err
	}
	shown := map[webhook.ID]bool{}
	for _, member := range members {
		if id, ok := webhook.ParseID(member); ok {
			shown[id] = true
		}
	}
	lacking := slices.DeleteFunc(newest, func(id webhook.ID) bool {
		defer delete(shown, id)
		return shown[id]
	})
	others := slices.Collect(maps.Keys(shown))
	states, err := m.db.DeliveryStates(ctx, others)
	if err != nil {
		return err
	}
	wrong := slices.DeleteFunc(others, func(id webhook.ID) bool { return states[id].Status == status && hasOwnTask(states[id]) })
	lacking = lacking[:min(len(lacking), max(tabCap-len(members)+len(wrong), 0))]
	m.Note(append(wrong, lacking...), 0)
	return nil
}

// refresh has each delivery's own task look at its row again.
func (m *Mirror) refresh(ctx context.Context, deliveries []webhook.ID) error {
	pipe := m.queue.redis.Pipeline()
	pending, retries := pipe.LLen(ctx, pendingKey), pipe.ZCard(ctx, retryKey)
	if _, err := pipe.Exec(ctx); err != nil {
		return failed("count tasks", err)
	}
	if pending.Val() > idleStep && !m.paused { // short of workers
		m.Note(deliveries, 0)
		loop.Sleep(ctx, 4*tabsPause)
		return nil
	}
	states, err := m.queue.taskStates(ctx, deliveries)
	if err != nil {
		return err
	}
	rows, err := m.db.DeliveryStates(ctx, deliveries)
	if err != nil {
		return err
	}
	room := tabCap - retries.Val() - pending.Val()
	for i, id := range deliveries {
		switch state, row := states[i], rows[id]; {
		case state == "active": // it may have read the row before the change
			m.Note([]webhook.ID{id}, 0)
		case state != "" && !hasOwnTask(row):
			m.queue.DropTask(id.String())
		case m.paused:
			err = m.placeUnworked(ctx, id, state, row)
		case state == "retry" || state == "archived":
			_ = m.queue.inspector.RunTask(Name, id.String()) // fails only if the task has just begun to run by itself
		case state == "" && hasOwnTask(row) && (row.Status == wire.DeadLetter || room > 0):
			room--
			err = m.enqueue(ctx, id)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Mirror) enqueue(ctx context.Context, id webhook.ID) error {
	return m.queue.enqueue(ctx, failedType, protocol.Task{ID: id, Attempts: []protocol.TaskAttempt{{Delivery: id}}})
}

// placeUnworked is for a pause, when no worker moves a task to its tab. asynq lets a task be archived from outside,
// but not put in Retry, so a retry that is not there has no task until the pause ends.
func (m *Mirror) placeUnworked(ctx context.Context, id webhook.ID, state string, row protocol.DeliveryState) error {
	switch {
	case !hasOwnTask(row):
	case row.Status == wire.Retrying && state != "" && state != "retry":
		m.queue.DropTask(id.String())
	case row.Status == wire.DeadLetter && state != "archived":
		if state == "" {
			if err := m.enqueue(ctx, id); err != nil {
				return err
			}
		}
		_ = m.queue.inspector.ArchiveTask(Name, id.String()) // fails only if the pause has just ended, and a worker has the task
	}
	return nil
}
