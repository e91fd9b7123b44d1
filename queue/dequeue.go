package queue

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/recapito-dev/recapito/internal/loop"
)

const (
	// longestWait bounds each wait in a dequeue. asynq fixes a task's lease before it calls, so a long wait would use the lease up.
	longestWait = 500 * time.Millisecond
	pausedPoll  = 100 * time.Millisecond
	// admitTimeout bounds the wait for a dequeued task to take its slots.
	admitTimeout = 50 * time.Millisecond
)

// dequeueHook is a go-redis hook round asynq's dequeue. Left alone, asynq takes tasks whether or not there are
// slots for their attempts, polls an empty queue, and spins on an error. asynq calls it from one goroutine.
type dequeueHook struct {
	stopping context.Context //nolint:containedctx // asynq dequeues with a context of its own
	queue    *Queue
	client   redis.UniversalClient
	handler  Handler
	admitted loop.Signal

	gaveTask, wasEmpty bool
}

func (h *dequeueHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h *dequeueHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h *dequeueHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		// EVALSHA sha 4 pending paused active lease …
		if args := cmd.Args(); len(args) < 5 || args[3] != pendingKey || args[4] != pausedKey {
			return next(ctx, cmd)
		}
		if !h.awaitRoom() {
			return redis.Nil
		}
		err := h.dequeue(ctx, cmd)
		switch h.gaveTask = err == nil; {
		case errors.Is(err, redis.Nil) && !h.wasEmpty:
			loop.Sleep(h.stopping, pausedPoll)
		case err != nil && !errors.Is(err, redis.Nil) && !redis.HasErrorPrefix(err, "NOSCRIPT"):
			loop.Sleep(h.stopping, redisPause)
		}
		return err
	}
}

func (h *dequeueHook) awaitRoom() bool {
	if h.gaveTask {
		select {
		case <-h.admitted:
		case <-time.After(admitTimeout):
		}
		h.gaveTask = false
	}
	ctx, cancel := context.WithTimeout(h.stopping, longestWait)
	defer cancel()
	if h.queue.shared.Load() {
		<-ctx.Done()
	}
	return ctx.Err() == nil && h.handler.AwaitRoom(ctx)
}

// dequeue sends asynq's command. If the queue was empty, a command goes ahead of it that waits in Redis until
// there is a task and leaves it there. So a task reaches an idle worker with no round trip.
func (h *dequeueHook) dequeue(ctx context.Context, cmd redis.Cmder) error {
	ctx, cancel := context.WithTimeout(ctx, longestWait+redisTimeout)
	defer cancel()
	pipe := h.client.Pipeline()
	if h.wasEmpty {
		pipe.Do(ctx, "brpoplpush", pendingKey, pendingKey, longestWait.Seconds())
	}
	_ = pipe.Process(ctx, cmd) // it only joins the pipeline
	left := pipe.LLen(ctx, pendingKey)
	_, err := pipe.Exec(ctx)
	h.wasEmpty = left.Err() == nil && left.Val() == 0
	if command, ok := cmd.(*redis.Cmd); ok && cmd.Err() == nil && command.Val() == nil {
		return err // no connection could be made
	}
	return cmd.Err()
}
