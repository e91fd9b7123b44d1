package queue

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/hibiken/asynq"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/schedule"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const (
	tickEvery   = 200 * time.Millisecond
	auditEvery  = time.Second
	forgetEvery = 30 * time.Second
	// roundTimeout gives up the leadership when the database stops answering.
	roundTimeout = 30 * time.Second
	// A task costs seven round trips, whatever its size. So after a large release the next is left to
	// gather. A rest too short for a timer is skipped, and an idle system never waits.
	restPerFlight, shortestRest, longestRest = 200 * time.Microsecond, time.Millisecond, 8 * time.Millisecond
)

// releaser is the only way into the queue. It turns the rows that may go into tasks.
type releaser struct {
	queue      *Queue
	db         *store.Store
	leadership *store.Leadership
	chores     Chores
	scheduler  *schedule.Scheduler
	inbox      *mailbox
	mirror     *mirror
	self       webhook.ID

	// epoch is zero when what is in flight is in doubt. Every kind of loss is mended by starting a new one.
	epoch webhook.ID
	fleet fleet
	// What the audit remembers.
	pulses  map[webhook.ID]pulse
	missing []webhook.ID

	nextTick, nextAudit, nextForget time.Time
}

func (r *releaser) run(ctx context.Context) error {
	timer := time.NewTimer(0)
	for ctx.Err() == nil {
		wakeAt, err := r.round(ctx)
		if err != nil {
			return err
		}
		if wait := time.Until(wakeAt); wait > 0 {
			timer.Reset(wait)
			select {
			case <-ctx.Done():
			case <-r.inbox.arrived:
			case <-timer.C:
			}
		}
	}
	return nil
}

// round releases what it can, and returns when to run again if no notification comes first.
func (r *releaser) round(ctx context.Context) (wakeAt time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	r.hear(r.inbox.take(), time.Now())
	if err := r.upkeep(ctx, time.Now()); err != nil {
		return wakeAt, err
	}
	asks, wakeAt := r.scheduler.Fetches(time.Now())
	if len(asks) == 0 {
		if wakeAt.IsZero() || r.nextTick.Before(wakeAt) {
			wakeAt = r.nextTick
		}
		return wakeAt, nil
	}
	requests := make([]*protocol.FetchRequest, len(asks))
	for i, ask := range asks {
		requests[i] = &ask.FetchRequest
	}
	if err := r.leadership.Next(ctx, requests); err != nil {
		return wakeAt, err
	}
	flights := r.scheduler.Release(asks, time.Now())
	if err := r.release(ctx, flights); err != nil && ctx.Err() == nil {
		slog.Warn("could not enqueue; deliveries wait in the database", "error", err)
		r.epoch = webhook.ID{}
		loop.Sleep(ctx, redisPause)
	} else if rest := restAfter(flights); rest > shortestRest {
		loop.Sleep(ctx, rest)
	}
	return time.Time{}, nil
}

// restAfter does not count ordered flights: however long the rest, each line has only its first to offer.
func restAfter(flights []*schedule.Released) (rest time.Duration) {
	for _, flight := range flights {
		if flight.OrderingGroup == "" {
			rest += restPerFlight
		}
	}
	return min(rest, longestRest)
}

func (r *releaser) hear(notification protocol.Notification, now time.Time) {
	for _, attempt := range notification.Completions {
		if endpoint := r.scheduler.Complete(attempt, now); endpoint != nil {
			r.chores.Attempted(endpoint, attempt)
		}
	}
	for _, wake := range notification.Wakes {
		r.scheduler.Wake(wake, now)
	}
	r.mirror.note(notification.Changed, len(notification.Completions))
	if notification.Workers {
		r.nextAudit = now
	}
}

// upkeep does whatever is due besides releasing, and leaves the scheduler ready for Asks.
func (r *releaser) upkeep(ctx context.Context, now time.Time) error {
	if !now.Before(r.nextAudit) {
		if err := r.audit(ctx, now); err != nil {
			return err
		}
		r.nextAudit = time.Now().Add(auditEvery)
	}
	if r.epoch.IsZero() {
		epoch := webhook.NewID()
		flights, err := r.leadership.NewEpoch(ctx, epoch)
		if err != nil {
			return err
		}
		r.epoch = epoch
		r.scheduler.Reset(flights, now)
	}
	if stale := r.scheduler.Stale(); len(stale) > 0 {
		loaded, err := r.leadership.Endpoints(ctx, stale)
		if err != nil {
			return err
		}
		for _, endpoint := range r.scheduler.Load(loaded) {
			r.chores.EndpointDeleted(endpoint)
		}
	}
	if !now.Before(r.nextTick) {
		r.chores.SaveHealth(r.scheduler.Unsaved)
		r.nextTick = now.Add(tickEvery)
	}
	if !now.Before(r.nextForget) {
		r.scheduler.Forget(now)
		r.nextForget = now.Add(forgetEvery)
	}
	return nil
}

func (r *releaser) release(ctx context.Context, flights []*schedule.Released) error {
	for _, task := range pack(flights, r.fleet.taskSize) {
		task.Epoch = r.epoch
		// A conflict is go-redis repeating a command whose answer it lost.
		if err := r.queue.enqueue(ctx, deliverType, *task); err != nil && !errors.Is(err, asynq.ErrTaskIDConflict) {
			return err
		}
	}
	if len(flights) > 0 {
		r.queue.nudge(ctx, r.fleet.onlySelf)
	}
	return nil
}
