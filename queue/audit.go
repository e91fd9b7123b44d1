package queue

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/recapito-dev/recapito/internal/schedule"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const (
	// DefaultConcurrency is a worker's attempts in flight.
	DefaultConcurrency = 2000
	// deadAfter is counted from the start of this leader's term, so time without a database is never held against a worker.
	deadAfter = 15 * time.Second
)

// fleet is what the live workers add up to.
type fleet struct {
	capacity schedule.Load
	taskSize int
	onlySelf bool
}

// pulse is when a worker's heartbeat was last seen to rise.
type pulse struct {
	beats int64
	seen  time.Time
}

// audit looks for dead workers and lost tasks. If it finds any, it ends the epoch.
func (r *releaser) audit(ctx context.Context, now time.Time) error {
	workers, claims, err := r.leadership.Fleet(ctx)
	if err != nil {
		return err
	}
	alive, pulses := workers[:0], map[webhook.ID]pulse{}
	dead := map[webhook.ID]bool{}
	for _, w := range workers {
		p := r.pulses[w.ID]
		if p.beats != w.Beats {
			p = pulse{beats: w.Beats, seen: now}
		}
		if now.Sub(p.seen) > deadAfter {
			dead[w.ID] = true
		} else {
			alive, pulses[w.ID] = append(alive, w), p
		}
	}
	r.pulses = pulses
	for _, worker := range claims {
		if _, known := pulses[worker]; !known {
			dead[worker] = true
		}
	}
	for worker := range dead {
		slog.Warn("a worker died; its attempts will be made again", "worker", worker)
		if err := r.leadership.Bury(ctx, worker); err != nil {
			return err
		}
	}
	fleet := r.fleetOf(alive)
	if lost := r.lostTasks(ctx, claims, now); lost || len(dead) > 0 || fleet != r.fleet {
		r.epoch, r.fleet = webhook.ID{}, fleet
		r.scheduler.SetCapacity(fleet.capacity, fleet.taskSize)
	}
	return nil
}

func (r *releaser) fleetOf(workers []store.Worker) fleet {
	f := fleet{taskSize: maxTaskAttempts, onlySelf: len(workers) == 1 && workers[0].ID == r.self}
	if len(workers) == 0 {
		// Tasks are still enqueued, so asynqmon shows that they wait for a worker.
		workers = []store.Worker{{Concurrency: DefaultConcurrency}}
	}
	for _, w := range workers {
		f.capacity = f.capacity.Plus(schedule.Load{Attempts: w.Concurrency, Bytes: schedule.WorkerBytes})
		f.taskSize = min(f.taskSize, taskSize(w.Concurrency))
	}
	return f
}

// lostTasks reports whether a task was neither waiting in Redis nor claimed, at two audits running.
// Once is not enough: it may be on its way from one to the other, or its notification may be.
func (r *releaser) lostTasks(ctx context.Context, claims map[webhook.ID]webhook.ID, now time.Time) bool {
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	pipe := r.queue.redis.Pipeline()
	paused, states := pipe.Exists(ctx, pausedKey), map[webhook.ID]*redis.StringCmd{}
	for _, task := range r.scheduler.Tasks() {
		if _, claimed := claims[task]; !claimed && now.Sub(task.Time()) > auditEvery/2 {
			states[task] = pipe.HGet(ctx, taskKey+task.String(), "state")
		}
	}
	if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return false
	}
	r.scheduler.SetPaused(paused.Val() > 0)
	before := r.missing
	r.missing = nil
	for task, state := range states {
		if state.Val() != "pending" {
			r.missing = append(r.missing, task)
		}
	}
	return slices.ContainsFunc(r.missing, func(task webhook.ID) bool { return slices.Contains(before, task) })
}
