package coordinator

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/schedule"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const (
	saveHealthEvery = 200 * time.Millisecond
	forgetEvery     = 30 * time.Second
	// endpointsPerLoad keeps a round short, so that the lease is renewed on time.
	endpointsPerLoad = 2000
	enqueuedAtOnce   = 4
	// A task costs the same round trips whatever its size, so after a large release the next fetch waits for more to
	// gather. A cooldown too short for a timer is skipped, and so an idle system never waits.
	cooldownPerAttempt, shortestCooldown, longestCooldown = 200 * time.Microsecond, time.Millisecond, 8 * time.Millisecond
)

// leader is the only way into the queue: it turns the rows that may go now into tasks. It is one goroutine,
// which also renews the lease, so a leader that is stuck loses it.
type leader struct {
	id          webhook.ID
	store       Store
	queue       Queue
	maintenance Maintenance
	mirror      Mirror
	scheduler   *schedule.Scheduler
	inbox       *mailbox
	// paused passes what each check read on to keepQueue.
	paused chan bool

	term  int64
	fleet fleet
	// polled waits until its endpoints' settings are loaded.
	polled []protocol.Polled
	rescuer

	nextCheck, nextSave, nextForget time.Time
}

func newLeader(id webhook.ID, store Store, queue Queue, helpers Helpers) *leader {
	l := &leader{id: id, store: store, queue: queue, scheduler: schedule.New(), inbox: newMailbox(), paused: make(chan bool, 1), since: time.Now()}
	l.maintenance, l.mirror = helpers(id)
	return l
}

func (l *leader) run(ctx context.Context) error {
	timer := time.NewTimer(0)
	for ctx.Err() == nil {
		wakeAt, err := l.round(ctx)
		if err != nil {
			return err
		}
		if wait := time.Until(wakeAt); wait > 0 {
			timer.Reset(wait)
			select {
			case <-ctx.Done():
			case <-l.inbox.arrived:
			case <-timer.C:
			}
		}
	}
	return nil
}

// round releases what it can, and returns when to run again if no notification comes first.
func (l *leader) round(ctx context.Context) (wakeAt time.Time, err error) {
	l.hear(l.inbox.take(), time.Now())
	if err := l.runTimers(ctx, time.Now()); err != nil {
		return wakeAt, err
	}
	if more, err := l.loadEndpoints(ctx); more || err != nil {
		return wakeAt, err
	}
	if err := l.wakePollers(ctx); err != nil {
		return wakeAt, err
	}
	fetches, wakeAt := l.scheduler.Fetches(time.Now())
	if len(fetches) > 0 {
		return time.Time{}, l.release(ctx, fetches)
	}
	if wakeAt.IsZero() || l.nextSave.Before(wakeAt) {
		wakeAt = l.nextSave
	}
	return wakeAt, nil
}

func (l *leader) hear(notification protocol.Notification, now time.Time) {
	for _, completion := range notification.Completions {
		current := l.scheduler.Complete(completion, now)
		l.recorded = l.recorded || current && !completion.Requeued
		l.requeued = l.requeued || current && completion.Requeued
	}
	for _, wake := range notification.Wakes {
		l.scheduler.Wake(wake, now)
	}
	for _, attempt := range notification.Polled {
		l.scheduler.Wake(protocol.Wake{Endpoint: attempt.Endpoint}, now) // its end may let another go
	}
	l.polled = append(l.polled, notification.Polled...)
	l.mirror.Note(notification.Changed, len(notification.Completions)+len(notification.Polled))
	if notification.CannotRecord {
		l.cannotRecordAt = now
	}
	if notification.Workers {
		l.nextCheck = now
	}
}

func (l *leader) runTimers(ctx context.Context, now time.Time) error {
	if !now.Before(l.nextSave) {
		l.maintenance.SaveHealth(l.scheduler.Unsaved)
		l.nextSave = now.Add(saveHealthEvery)
	}
	if !now.Before(l.nextForget) {
		l.scheduler.Forget(now)
		l.nextForget = now.Add(forgetEvery)
	}
	if now.Before(l.nextCheck) {
		return nil
	}
	defer func() { l.nextCheck = time.Now().Add(checkEvery) }()
	return l.check(ctx, now)
}

// loadEndpoints gives the scheduler some of the settings that it lacks, and reports whether it may lack more.
func (l *leader) loadEndpoints(ctx context.Context) (more bool, err error) {
	stale := l.scheduler.Stale(endpointsPerLoad)
	if len(stale) == 0 {
		return false, nil
	}
	loaded, err := l.store.Endpoints(ctx, stale)
	if err != nil {
		return false, err
	}
	for _, endpoint := range l.scheduler.SetEndpoints(stale, loaded, time.Now()) {
		l.maintenance.EndpointDeleted(endpoint)
	}
	return len(stale) == endpointsPerLoad, nil
}

// wakePollers is all that the leader does for poll endpoints, besides keeping their health. A poll takes its deliveries itself.
func (l *leader) wakePollers(ctx context.Context) error {
	for _, attempt := range l.polled {
		l.scheduler.Observe(attempt.Endpoint, attempt.Completion, time.Now())
	}
	l.polled = nil
	if endpoints := l.scheduler.WokenPolls(); len(endpoints) > 0 {
		return l.queue.WakePollers(ctx, endpoints)
	}
	return nil
}

func (l *leader) release(ctx context.Context, fetches []*schedule.Fetch) error {
	if err := l.store.Fetch(ctx, schedule.Unanswered(fetches)); err != nil {
		return err
	}
	released := l.scheduler.Release(fetches, time.Now())
	if groups := schedule.GroupRequests(released, time.Now()); len(groups) > 0 {
		if err := l.store.FetchGroups(ctx, groups); err != nil {
			return err
		}
		released = l.scheduler.ChainGroups(released, groups, time.Now())
	}
	enqueuing, calls := errgroup.WithContext(ctx)
	enqueuing.SetLimit(enqueuedAtOnce)
	for _, task := range pack(released, l.fleet.taskSize) {
		task.Term = l.term
		enqueuing.Go(func() error { return l.queue.Enqueue(calls, *task) })
	}
	if err := enqueuing.Wait(); err != nil {
		return err
	}
	if cooldown := fetchCooldown(released); cooldown > shortestCooldown {
		loop.Sleep(ctx, cooldown)
	}
	return nil
}

// fetchCooldown does not count ordered attempts: however long the wait, each ordering group has only its first to offer.
func fetchCooldown(released []*schedule.Released) (cooldown time.Duration) {
	for _, attempt := range released {
		if attempt.OrderingGroup == "" {
			cooldown += cooldownPerAttempt
		}
	}
	return min(cooldown, longestCooldown)
}
