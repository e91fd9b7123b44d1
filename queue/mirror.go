package queue

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store"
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

// mirror gives each failed delivery a task of its own, so that asynqmon's Retry and Archived tabs
// show the rows. Deliveries never depend on these tasks.
type mirror struct {
	queue *Queue
	db    *store.Store

	mu       sync.Mutex
	outdated []webhook.ID // oldest first
	queued   map[webhook.ID]bool
	attempts int // since the last step

	nextCheck, nextReconcile time.Time
}

func newMirror(q *Queue, db *store.Store) *mirror {
	return &mirror{queue: q, db: db, queued: map[webhook.ID]bool{}}
}

// note drops what does not fit; reconcile finds it again.
func (t *mirror) note(changed []webhook.ID, attempts int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.attempts += attempts
	for _, id := range changed {
		if !t.queued[id] && len(t.outdated) < 3*tabCap {
			t.queued[id], t.outdated = true, append(t.outdated, id)
		}
	}
}

func (t *mirror) take() []webhook.ID {
	t.mu.Lock()
	defer t.mu.Unlock()
	step := idleStep
	if t.attempts > busyAttempts {
		step = busyStep
	}
	taken := t.outdated[:min(step, len(t.outdated))]
	t.outdated, t.attempts = t.outdated[len(taken):], 0
	for _, id := range taken {
		delete(t.queued, id)
	}
	return taken
}

func (t *mirror) run(ctx context.Context) {
	loop.Every(ctx, tabsPause, "update asynqmon's tabs", func(ctx context.Context) error {
		err := t.check(ctx, time.Now())
		if taken := t.take(); err == nil && len(taken) > 0 {
			err = t.refresh(ctx, taken)
		}
		if err != nil {
			t.nextReconcile = time.Time{}
			loop.Sleep(ctx, time.Second)
		}
		return err
	})
}

// check registers the queue, which asynq does once only. Finding it gone means that Redis was wiped.
func (t *mirror) check(ctx context.Context, now time.Time) error {
	if now.Before(t.nextCheck) {
		return nil
	}
	t.nextCheck = now.Add(time.Second)
	added, err := t.queue.redis.SAdd(ctx, allQueuesKey, Name).Result()
	if err != nil || added == 0 && now.Before(t.nextReconcile) {
		return err
	}
	t.nextReconcile = now.Add(reconcileEvery)
	for status, key := range tabKeys {
		if err := t.reconcile(ctx, status, key); err != nil {
			return err
		}
	}
	return nil
}

// reconcile notes the tasks in a tab that no longer belong there, and the newest rows that it lacks and has room for.
func (t *mirror) reconcile(ctx context.Context, status wire.Status, key string) error {
	members, err := t.queue.redis.ZRange(ctx, key, 0, -1).Result()
	if err != nil {
		return err
	}
	newest, err := t.db.NewestIDs(ctx, status, tabCap)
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
	states, err := t.db.DeliveryStates(ctx, others)
	if err != nil {
		return err
	}
	wrong := slices.DeleteFunc(others, func(id webhook.ID) bool { return states[id].Status == status })
	lacking = lacking[:min(len(lacking), max(tabCap-len(members)+len(wrong), 0))]
	t.note(append(wrong, lacking...), 0)
	return nil
}

// refresh has each delivery's own task look at its row again.
func (t *mirror) refresh(ctx context.Context, deliveries []webhook.ID) error {
	pipe := t.queue.redis.Pipeline()
	pending, retries := pipe.LLen(ctx, pendingKey), pipe.ZCard(ctx, retryKey)
	states := make([]*redis.StringCmd, len(deliveries))
	for i, id := range deliveries {
		states[i] = pipe.HGet(ctx, taskKey+id.String(), "state")
	}
	if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return err
	}
	if pending.Val() > idleStep { // paused, or short of workers
		t.note(deliveries, 0)
		loop.Sleep(ctx, 4*tabsPause)
		return nil
	}
	rows, err := t.db.DeliveryStates(ctx, deliveries)
	if err != nil {
		return err
	}
	defer t.queue.nudge(ctx, false)
	room := tabCap - retries.Val() - pending.Val()
	for i, id := range deliveries {
		switch state, status := states[i].Val(), rows[id].Status; {
		case state == "active": // it may have read the row before the change
			t.note([]webhook.ID{id}, 0)
		case state != "" && !hasOwnTask(status):
			t.queue.DropTask(id.String())
		case state == "retry" || state == "archived":
			_ = t.queue.inspector.RunTask(Name, id.String()) // fails only if the task has just begun to run by itself
		case state == "" && (status == wire.DeadLetter || status == wire.Retrying && room > 0):
			room--
			err := t.queue.enqueue(ctx, failedType, Task{ID: id, Attempts: []protocol.AttemptID{{Delivery: id}}})
			if err != nil && !errors.Is(err, asynq.ErrTaskIDConflict) {
				return err
			}
		}
	}
	return nil
}
