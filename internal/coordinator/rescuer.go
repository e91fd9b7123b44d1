package coordinator

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/telemetry"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const (
	checkEvery = time.Second
	// heartbeatGrace is how long a new leader gives up no worker: after an outage of the database, all look dead.
	heartbeatGrace = 5 * time.Second
	// longestClaim is more than a task's attempts can take. An older claim is not progress.
	longestClaim = 90 * time.Second
	// recordRetryGap is more than passes between a worker's tries to record.
	recordRetryGap = 8 * time.Second
)

// rescuer is what the leader remembers from one check to the next.
type rescuer struct {
	since time.Time
	// missingSince has the tasks that are neither waiting in the queue nor claimed.
	missingSince map[webhook.ID]time.Time
	// recorded and requeued say which kinds of completion have come since the last check.
	recorded, requeued bool
	cannotRecordAt     time.Time
	// moving is the last check's verdict, which the next renewal stores.
	moving bool
}

// check renews the lease, and looks for dead workers and lost tasks. Each kind of loss has the same
// cure: a new term, which voids every unclaimed task and reads what is in flight from the claims.
func (l *leader) check(ctx context.Context, now time.Time) error {
	status, err := l.store.RenewLease(ctx, l.id, leaseLength, l.moving)
	if err != nil {
		return err
	}
	select {
	case l.paused <- status.Paused:
	default:
	}
	alive, dead := l.sortWorkers(status, now)
	unclaimed := unclaimedTasks(l.scheduler.Tasks(), status.Claims, now)
	lost, err := l.lostTasks(ctx, unclaimed, now)
	if err != nil {
		return err
	}
	l.moving = l.isMoving(status.Claims, unclaimed, now)
	l.recorded, l.requeued = false, false

	for _, worker := range dead {
		slog.Warn("a worker died; its attempts will be made again", "worker", worker)
		telemetry.Rescued(telemetry.DeadWorker)
	}
	if lost > 0 {
		slog.Warn("tasks or their completions were lost; what is unfinished will be released again", "tasks", lost)
		telemetry.Rescued(telemetry.LostTask)
	}
	// Waiting tasks were sized for the workers of their time, so a change of those needs a new term too.
	if fleet := fleetOf(alive); len(dead) > 0 || lost > 0 || fleet != l.fleet {
		return l.startTerm(ctx, fleet, dead)
	}
	return nil
}

// isMoving reports whether attempts are being recorded, or else all that is in flight is only waiting for receivers.
func (l *leader) isMoving(claims []protocol.Claim, unclaimed []webhook.ID, now time.Time) bool {
	notTaken := len(unclaimed) > 0 || l.requeued
	notEnding := now.Sub(l.cannotRecordAt) < recordRetryGap || slices.ContainsFunc(claims, func(c protocol.Claim) bool { return c.Age > longestClaim })
	return l.term > 0 && (l.recorded || !notTaken && !notEnding)
}

func (l *leader) startTerm(ctx context.Context, fleet fleet, dead []webhook.ID) error {
	term, claimed, err := l.store.StartTerm(ctx, l.id, dead)
	if err != nil {
		return err
	}
	l.term, l.fleet, l.missingSince = term, fleet, nil
	l.scheduler.SetCapacity(fleet.capacity, fleet.taskSize)
	l.scheduler.Reset(claimed, time.Now())
	return nil
}

// keepQueue does each check's work in Redis, so that no release waits for it.
func (l *leader) keepQueue(ctx context.Context) (err error) {
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case paused := <-l.paused:
			if err = l.queue.HoldOwnership(ctx); err == nil {
				err = l.mirrorPause(ctx, paused)
			}
		}
	}
	return err
}

// mirrorPause makes the queue agree with the row. A pause that was made in the queue, with asynq's own tools, becomes the row's.
func (l *leader) mirrorPause(ctx context.Context, paused bool) error {
	fromOutside, err := l.queue.MirrorPause(ctx, paused)
	if err != nil || !fromOutside {
		return err
	}
	return l.store.SetPaused(ctx, true)
}

// sortWorkers counts as dead a worker that is silent, or that has a claim and no row.
func (l *leader) sortWorkers(status protocol.Status, now time.Time) (alive []protocol.Worker, dead []webhook.ID) {
	known := map[webhook.ID]bool{}
	for _, worker := range status.Workers {
		if known[worker.ID] = true; worker.SilentFor > protocol.WorkerTimeout && now.Sub(l.since) > heartbeatGrace {
			dead = append(dead, worker.ID)
		} else {
			alive = append(alive, worker)
		}
	}
	for _, claim := range status.Claims {
		if !known[claim.Worker] {
			known[claim.Worker], dead = true, append(dead, claim.Worker)
		}
	}
	return alive, dead
}

// unclaimedTasks leaves out those that were released only just now.
func unclaimedTasks(inFlight []webhook.ID, claims []protocol.Claim, now time.Time) []webhook.ID {
	claimed := make(map[webhook.ID]bool, len(claims))
	for _, claim := range claims {
		claimed[claim.Task] = true
	}
	return slices.DeleteFunc(inFlight, func(task webhook.ID) bool { return claimed[task] || now.Sub(task.Time()).Abs() < checkEvery/2 })
}

// lostTasks counts the unclaimed tasks that have been missing from the queue at two checks. Once is
// not enough: a task may be on its way to its claim, or its completions on their way here.
func (l *leader) lostTasks(ctx context.Context, unclaimed []webhook.ID, now time.Time) (lost int, err error) {
	missing, err := l.queue.Missing(ctx, unclaimed)
	before := l.missingSince
	l.missingSince = map[webhook.ID]time.Time{}
	for _, task := range missing {
		since, again := before[task]
		if !again {
			since = now
		} else if now.Sub(since) >= checkEvery {
			lost++
		}
		l.missingSince[task] = since
	}
	return lost, err
}
