package queue

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/recapito-dev/recapito/internal/loop"
)

const (
	idlePoll   = 500 * time.Millisecond
	redisPause = 500 * time.Millisecond
	// handOver bounds the wait for a dequeued task to take its slots.
	handOver = 50 * time.Millisecond
	// othersFirst is how long a nearly full worker leaves a task to those with more room.
	othersFirst = 50 * time.Millisecond

	maxTaskAttempts = 250
	maxTaskBytes    = 4 << 20
)

// taskSize is the most attempts in one task for a worker of that concurrency.
func taskSize(concurrency int) int { return min(max(concurrency/8, 1), maxTaskAttempts) }

// gate is a go-redis hook round asynq's dequeue. asynq counts tasks, polls an empty queue, and spins
// on an error. With the gate it takes a task only when there are slots for it, waits for a nudge, and
// pauses after an error.
type gate struct {
	stopping context.Context //nolint:containedctx // asynq dequeues with a context of its own
	slots    Slots
	taskSize int
	nudged   loop.Signal
	started  loop.Signal
	handing  bool // the last dequeue gave a task
	// tasksFit says that the worker has waited in vain for room for a full task, and has had to cut none since.
	// It then takes tasks at once, so that a few free slots still serve others quickly.
	tasksFit atomic.Bool
}

func (g *gate) DialHook(next redis.DialHook) redis.DialHook { return next }

func (g *gate) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (g *gate) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		// EVALSHA sha 4 pending paused active lease …
		if args := cmd.Args(); len(args) < 5 || args[3] != pendingKey || args[4] != pausedKey {
			return next(ctx, cmd)
		}
		for g.awaitRoom() {
			cmd.SetErr(nil)
			err := next(ctx, cmd)
			if errors.Is(err, redis.Nil) {
				g.await(g.nudged, idlePoll)
				continue
			}
			if g.handing = err == nil; err != nil && !redis.HasErrorPrefix(err, "NOSCRIPT") {
				g.await(nil, redisPause)
			}
			return err
		}
		return redis.Nil
	}
}

func (g *gate) awaitRoom() bool {
	if g.handing {
		g.await(g.started, handOver)
		g.handing = false
	}
	if !g.tasksFit.Load() {
		briefly, cancel := context.WithTimeout(g.stopping, othersFirst)
		defer cancel()
		if g.slots.await(briefly, g.taskSize) {
			return true
		}
		g.tasksFit.Store(true)
	}
	return g.slots.await(g.stopping, 1)
}

func (g *gate) await(signal loop.Signal, limit time.Duration) {
	select {
	case <-signal:
	case <-time.After(limit):
	case <-g.stopping.Done():
	}
}
