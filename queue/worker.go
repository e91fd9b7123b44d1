package queue

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"time"

	"github.com/hibiken/asynq"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	// shutdownTimeout is inside the 10 s that container runtimes allow.
	shutdownTimeout = 9 * time.Second
	// spareTasks leaves asynq room for the mirror's tasks, which take no slot.
	spareTasks = 16
)

// Handler does what tasks ask for.
type Handler interface {
	// AwaitRoom reports whether the worker can take a task before ctx ends.
	AwaitRoom(ctx context.Context) bool
	// Deliver makes a task's attempts. It calls admitted as soon as the task has taken its slots.
	Deliver(task protocol.Task, admitted func())
	// DeliveryState returns the zero value for a delivery that does not exist.
	DeliveryState(ctx context.Context, delivery webhook.ID) (protocol.DeliveryState, error)
}

type worker struct {
	handler  Handler
	admitted loop.Signal
}

// Work gives tasks to handler until ctx ends, and then waits for them up to shutdownTimeout.
func (q *Queue) Work(ctx context.Context, concurrency int, handler Handler) error {
	w := &worker{handler: handler, admitted: loop.NewSignal()}
	client := q.dial()
	defer client.Close()
	client.AddHook(&dequeueHook{stopping: ctx, queue: q, client: client, handler: handler, admitted: w.admitted})
	server := asynq.NewServerFromRedisClient(client, asynq.Config{
		Queues:                   map[string]int{Name: 1},
		Concurrency:              concurrency + spareTasks,
		TaskCheckInterval:        time.Microsecond,
		DelayedTaskCheckInterval: time.Second,
		ShutdownTimeout:          shutdownTimeout,
		Logger:                   libraryLog{},
		IsFailure: func(err error) bool {
			delivery, ok := errors.AsType[*failedDelivery](err)
			return ok && delivery.uncounted
		},
		RetryDelayFunc: func(_ int, err error, _ *asynq.Task) time.Duration {
			if delivery, ok := errors.AsType[*failedDelivery](err); ok {
				return delivery.nextLook()
			}
			return redisTimeout
		},
	})
	if err := server.Start(w); err != nil {
		return fmt.Errorf("start asynq's server: %w", err)
	}
	<-ctx.Done()
	// Closing the client ends a shutdown that is stuck on a frozen Redis.
	defer time.AfterFunc(shutdownTimeout, func() { _ = client.Close() }).Stop()
	server.Shutdown()
	return nil
}

// ProcessTask implements asynq.Handler. Attempts do not get ctx, which ends when Redis cannot renew asynq's lease.
func (w *worker) ProcessTask(ctx context.Context, t *asynq.Task) error {
	var task protocol.Task
	id, _ := asynq.GetTaskID(ctx)
	err := errors.Join(task.ID.UnmarshalText([]byte(id)), json.Unmarshal(t.Payload(), &task))
	if err == nil && t.Type() == deliverType {
		w.handler.Deliver(task, w.admitted.Raise)
		return nil
	}
	if w.admitted.Raise(); err != nil || t.Type() != failedType {
		return fmt.Errorf("not one of Recapito's tasks; publish with POST /webhooks/events: %w", asynq.SkipRetry)
	}
	return w.show(ctx, task.ID)
}

// show moves a delivery's own task to the tab that its row calls for.
func (w *worker) show(ctx context.Context, delivery webhook.ID) error {
	state, err := w.handler.DeliveryState(ctx, delivery)
	if err != nil {
		return errors.New("the database did not answer")
	}
	if !hasOwnTask(state) {
		return nil
	}
	retried, _ := asynq.GetRetryCount(ctx)
	return &failedDelivery{DeliveryState: state, uncounted: retried < min(state.Attempts, maxRetry-1)}
}

func hasOwnTask(state protocol.DeliveryState) bool {
	return state.Status == wire.Retrying || state.Status == wire.DeadLetter && !state.Resolved
}

// failedDelivery is the error of a delivery's own task.
type failedDelivery struct {
	protocol.DeliveryState
	uncounted bool // asynq's retry count is behind the row's attempts
}

func (f *failedDelivery) Error() string { return "the delivery failed: " + string(f.ErrorCode) }

func (f *failedDelivery) Is(target error) bool {
	return target == asynq.SkipRetry && f.Status == wire.DeadLetter
}

// nextLook is just after the next attempt, since asynq rounds down to whole seconds. An overdue
// delivery is looked at less and less often: its next attempt brings a notification anyway.
func (f *failedDelivery) nextLook() time.Duration {
	wait := time.Until(f.DueAt)
	if wait < 0 {
		wait = min(-wait, time.Hour) + time.Minute
	}
	return wait + time.Second
}
