package queue

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hibiken/asynq"
	"github.com/hibiken/asynqmon"
	"github.com/redis/go-redis/v9"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// Name is the asynq queue that every attempt runs from.
const Name = "mc:webhook-delivery"

// asynq's own keys, where its Inspector has no call that is cheap enough.
const (
	keyPrefix    = "asynq:{" + Name + "}:"
	pendingKey   = keyPrefix + "pending"
	activeKey    = keyPrefix + "active"
	pausedKey    = keyPrefix + "paused"
	retryKey     = keyPrefix + "retry"
	archivedKey  = keyPrefix + "archived"
	taskKey      = keyPrefix + "t:"
	allQueuesKey = "asynq:queues"
)

const (
	// A delivery task makes the attempts that the leader released together. Its id is its own.
	deliverType = "webhook:deliver"
	// A failed task stands for one failed delivery in asynqmon's tabs. Its id is the delivery's.
	failedType = "webhook:failed-delivery"

	// asynq archives a task that has used up its retries, whatever the handler says. No row gets this far.
	maxRetry = 50
	// Longer than any attempt, with time to wait for the database.
	taskTimeout = time.Hour
)

// Queue is one process's connection to Redis.
type Queue struct {
	dial      Dialer
	redis     redis.UniversalClient
	client    *asynq.Client
	inspector *asynq.Inspector

	deployment webhook.ID
	embedded   bool
	// shared says that another deployment owns the queue, so no task may be taken from it.
	shared atomic.Bool
}

var quietRedis = sync.OnceFunc(func() { redis.SetLogger(libraryLog{}) })

// New does not wait for Redis to answer.
func New(dial Dialer, deployment webhook.ID) *Queue {
	quietRedis()
	client := dial()
	return &Queue{
		dial: dial, redis: client, deployment: deployment,
		client: asynq.NewClientFromRedisClient(client), inspector: asynq.NewInspectorFromRedisClient(client),
	}
}

// Ping reports whether Redis answers.
func (q *Queue) Ping(ctx context.Context) error { return q.redis.Ping(ctx).Err() }

// Close must come after everything that uses q has stopped.
func (q *Queue) Close() { _ = q.redis.Close() }

// Enqueue adds a task for the workers.
func (q *Queue) Enqueue(ctx context.Context, task protocol.Task) error {
	return q.enqueue(ctx, deliverType, task)
}

func (q *Queue) enqueue(ctx context.Context, taskType string, task protocol.Task) error {
	payload, err := json.Marshal(task)
	if err != nil {
		return fmt.Errorf("encode a task: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	_, err = q.client.EnqueueContext(ctx, asynq.NewTask(taskType, payload),
		asynq.Queue(Name), asynq.TaskID(task.ID.String()), asynq.MaxRetry(maxRetry), asynq.Timeout(taskTimeout))
	if errors.Is(err, asynq.ErrTaskIDConflict) {
		return nil // go-redis has repeated a command whose answer it lost
	}
	return failed("enqueue a task", err)
}

// Missing returns those of the tasks that are not waiting for a worker.
func (q *Queue) Missing(ctx context.Context, tasks []webhook.ID) (missing []webhook.ID, err error) {
	states, err := q.taskStates(ctx, tasks)
	for i, state := range states {
		if state != asynq.TaskStatePending.String() {
			missing = append(missing, tasks[i])
		}
	}
	return missing, err
}

// taskStates gives the empty state for a task that does not exist.
func (q *Queue) taskStates(ctx context.Context, tasks []webhook.ID) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	pipe, answers := q.redis.Pipeline(), make([]*redis.SliceCmd, len(tasks))
	for i, task := range tasks {
		answers[i] = pipe.HMGet(ctx, taskKey+task.String(), "state")
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, failed("look tasks up", err)
	}
	states := make([]string, len(tasks))
	for i, answer := range answers {
		states[i], _ = answer.Val()[0].(string)
	}
	return states, nil
}

// mirrorPause marks its own pause, to tell it from one that asynq's tools made. That one is marked once the row has it too.
var mirrorPause = redis.NewScript(`
local value = redis.call("GET", KEYS[1])
if ARGV[1] == "1" then
	if value ~= "recapito" then redis.call("SET", KEYS[1], "recapito") end
elseif value == "recapito" then
	redis.call("DEL", KEYS[1])
elseif value then
	return 1
end
return 0`)

// MirrorPause pauses or resumes the queue, as the database says. It leaves a pause that another program has made, and reports it.
func (q *Queue) MirrorPause(ctx context.Context, paused bool) (pausedFromOutside bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	pausedFromOutside, err = mirrorPause.Run(ctx, q.redis, []string{pausedKey}, paused).Bool()
	return pausedFromOutside, failed("mirror the pause", err)
}

// Resume ends a pause, whoever made it.
func (q *Queue) Resume(ctx context.Context) error {
	return failed("resume the queue", q.redis.Del(ctx, pausedKey).Err())
}

// TaskDeliveries returns the deliveries that a task names, or none if there is no such task.
func (q *Queue) TaskDeliveries(id string) ([]protocol.AttemptID, error) {
	info, err := q.inspector.GetTaskInfo(Name, id)
	if errors.Is(err, asynq.ErrTaskNotFound) || errors.Is(err, asynq.ErrQueueNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, failed("look a task up", err)
	}
	return PayloadDeliveries(info.Payload), nil
}

// PayloadDeliveries returns none for a payload that is not of Recapito's making.
func PayloadDeliveries(payload []byte) []protocol.AttemptID {
	var task protocol.Task
	if json.Unmarshal(payload, &task) != nil {
		return nil
	}
	return task.AttemptIDs()
}

// CountTasks counts those that are pending or active.
func (q *Queue) CountTasks(ctx context.Context) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	pipe := q.redis.Pipeline()
	pending, active := pipe.LLen(ctx, pendingKey), pipe.LLen(ctx, activeKey)
	_, err := pipe.Exec(ctx)
	return int(pending.Val() + active.Val()), failed("count tasks", err)
}

// DropTask removes a task at once if it can. If not, the task finds for itself that it has nothing to do.
func (q *Queue) DropTask(id string) { _ = q.inspector.DeleteTask(Name, id) }

// Monitor returns asynqmon, to be served at rootPath. The caller closes it.
func (q *Queue) Monitor(rootPath string) *asynqmon.HTTPHandler {
	return asynqmon.New(asynqmon.Options{RootPath: rootPath, RedisConnOpt: q.dial})
}
