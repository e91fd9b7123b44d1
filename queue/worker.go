package queue

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/hibiken/asynq"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	// With recordGrace, a worker stops inside the 10 s that container runtimes allow.
	attemptGrace = 8 * time.Second
	recordGrace  = time.Second
	// spareTasks leaves asynq room for failed tasks, which take no slot.
	spareTasks = 16
)

// Handler does what tasks ask for.
type Handler interface {
	// Deliver makes a task's attempts, and frees the slots that the task took. When ctx ends, it
	// abandons those that have had no answer.
	Deliver(ctx context.Context, task Task, slots Slots)
	// DeliveryState returns the zero value for a delivery that does not exist.
	DeliveryState(ctx context.Context, delivery webhook.ID) (store.DeliveryState, error)
}

type worker struct {
	handler Handler
	gate    *gate
	// attempts outlives asynq's task contexts, which end with a lease that Redis could not renew.
	attempts context.Context //nolint:containedctx // see above
}

// Work runs tasks until ctx ends. Then it stops dequeuing, gives attempts in flight attemptGrace to
// finish, abandons the rest, and returns.
func (q *Queue) Work(ctx context.Context, concurrency int, handler Handler) error {
	attempts, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	w := &worker{handler: handler, attempts: attempts, gate: &gate{
		stopping: ctx, slots: newSlots(concurrency), taskSize: taskSize(concurrency),
		nudged: q.nudged, started: loop.NewSignal(),
	}}
	client := q.dial()
	defer client.Close()
	client.AddHook(w.gate)
	server := asynq.NewServerFromRedisClient(client, asynq.Config{
		Queues:                   map[string]int{Name: 1},
		Concurrency:              concurrency + spareTasks,
		TaskCheckInterval:        time.Millisecond,
		DelayedTaskCheckInterval: time.Second,
		ShutdownTimeout:          attemptGrace + recordGrace,
		Logger:                   libraryLog{},
		IsFailure: func(err error) bool {
			failed, ok := errors.AsType[*failedDelivery](err)
			return ok && failed.uncounted
		},
		RetryDelayFunc: func(_ int, err error, _ *asynq.Task) time.Duration {
			if failed, ok := errors.AsType[*failedDelivery](err); ok {
				return failed.nextLook()
			}
			return redisTimeout
		},
	})
	if err := server.Start(w); err != nil {
		return err
	}
	var listening sync.WaitGroup
	listening.Go(func() { q.listen(ctx, q.nudgeChannel, func(string) { q.nudged.Raise() }, q.nudged.Raise) })
	<-ctx.Done()

	defer time.AfterFunc(attemptGrace, abandon).Stop()
	// Closing the client ends a shutdown that is stuck on a frozen Redis.
	defer time.AfterFunc(attemptGrace+recordGrace, func() { _ = client.Close() }).Stop()
	server.Shutdown()
	listening.Wait()
	return nil
}

// ProcessTask implements asynq.Handler.
func (w *worker) ProcessTask(ctx context.Context, t *asynq.Task) error {
	var task Task
	id, _ := asynq.GetTaskID(ctx)
	err := errors.Join(task.ID.UnmarshalText([]byte(id)), json.Unmarshal(t.Payload(), &task))
	if err != nil || t.Type() != deliverType {
		w.gate.started.Raise()
		if err != nil || t.Type() != failedType {
			return fmt.Errorf("not one of Recapito's tasks; publish with POST /webhooks/events: %w", asynq.SkipRetry)
		}
		return w.show(ctx, task.ID)
	}
	// A task that is not claimed loses nothing: the leader releases its deliveries again.
	admitted := w.gate.stopping.Err() == nil && w.gate.slots.admit(w.gate.stopping, &task) == nil
	if len(task.Excess) > 0 {
		w.gate.tasksFit.Store(false)
	}
	w.gate.started.Raise()
	if admitted {
		w.handler.Deliver(w.attempts, task, w.gate.slots)
	}
	return nil
}

// show moves a delivery's own task to the tab that its row calls for.
func (w *worker) show(ctx context.Context, delivery webhook.ID) error {
	state, err := w.handler.DeliveryState(ctx, delivery)
	if err != nil {
		return errors.New("the database did not answer")
	}
	if !hasOwnTask(state.Status) {
		return nil
	}
	retried, _ := asynq.GetRetryCount(ctx)
	return &failedDelivery{DeliveryState: state, uncounted: retried < min(state.Attempts, maxRetry-1)}
}

func hasOwnTask(status wire.Status) bool { return status == wire.Retrying || status == wire.DeadLetter }

// failedDelivery is the error that asynqmon shows for a delivery's own task.
type failedDelivery struct {
	store.DeliveryState
	uncounted bool // asynq's retry count is behind the row's attempts
}

func (f *failedDelivery) Error() string { return f.LastError }

func (f *failedDelivery) Is(target error) bool {
	return target == asynq.SkipRetry && f.Status == wire.DeadLetter
}

// nextLook is just after the next attempt, since asynq rounds down to whole seconds. An overdue
// delivery is looked at less and less often: its next attempt brings notification anyway.
func (f *failedDelivery) nextLook() time.Duration {
	wait := time.Until(f.DueAt)
	if wait < 0 {
		wait = min(-wait, time.Hour) + time.Minute
	}
	return wait + time.Second
}
