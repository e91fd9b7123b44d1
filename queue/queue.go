package queue

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/hibiken/asynq"
	"github.com/hibiken/asynqmon"
	"github.com/redis/go-redis/v9"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// Name is the asynq queue that every attempt runs from.
const Name = "mc:webhook-delivery"

// asynq's own keys, where its Inspector has no call that is cheap enough.
const (
	keyPrefix    = "asynq:{" + Name + "}:"
	pendingKey   = keyPrefix + "pending"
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

	// Channels are shared by all of a server's databases, so they carry the deployment's id.
	newsChannel, nudgeChannel string
	outbox                    *mailbox
	inbox                     atomic.Pointer[mailbox] // set while this process leads
	nudged                    loop.Signal
}

var quietRedis = sync.OnceFunc(func() { redis.SetLogger(libraryLog{}) })

// New does not wait for Redis to answer.
func New(dial Dialer, deployment webhook.ID) *Queue {
	quietRedis()
	client := dial()
	return &Queue{
		dial: dial, redis: client, client: asynq.NewClientFromRedisClient(client), inspector: asynq.NewInspectorFromRedisClient(client),
		newsChannel: "recapito:" + deployment.String() + ":notification", nudgeChannel: "recapito:" + deployment.String() + ":nudge",
		outbox: newMailbox(), nudged: loop.NewSignal(),
	}
}

// Ping reports whether Redis answers.
func (q *Queue) Ping(ctx context.Context) error { return q.redis.Ping(ctx).Err() }

// Close must come after everything that uses q has stopped.
func (q *Queue) Close() { _ = q.redis.Close() }

func (q *Queue) enqueue(ctx context.Context, taskType string, task Task) error {
	payload, err := json.Marshal(task)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	_, err = q.client.EnqueueContext(ctx, asynq.NewTask(taskType, payload),
		asynq.Queue(Name), asynq.TaskID(task.ID.String()), asynq.MaxRetry(maxRetry), asynq.Timeout(taskTimeout))
	return err
}

// nudge tells the workers that there is a task, so that none has to poll for it.
func (q *Queue) nudge(ctx context.Context, onlyThisProcess bool) {
	if onlyThisProcess {
		q.nudged.Raise()
		return
	}
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	q.redis.Publish(ctx, q.nudgeChannel, "") // a lost nudge costs one idlePoll
}

// listen calls heard with each message on channel, and resumed whenever messages may have been missed.
func (q *Queue) listen(ctx context.Context, channel string, heard func(message string), resumed func()) {
	subscription := q.redis.Subscribe(ctx, channel)
	defer subscription.Close()
	messages := subscription.ChannelWithSubscriptions(redis.WithChannelSize(4096))
	for {
		select {
		case <-ctx.Done():
			return
		case received := <-messages:
			if message, ok := received.(*redis.Message); ok {
				heard(message.Payload)
			} else {
				resumed()
			}
		}
	}
}

// TaskDeliveries returns the deliveries that a task names, or none if there is no such task.
func (q *Queue) TaskDeliveries(id string) ([]protocol.AttemptID, error) {
	info, err := q.inspector.GetTaskInfo(Name, id)
	if errors.Is(err, asynq.ErrTaskNotFound) || errors.Is(err, asynq.ErrQueueNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var task Task
	err = json.Unmarshal(info.Payload, &task)
	return task.Attempts, err
}

// DropTask removes a task at once if it can. If not, the task finds for itself that it has nothing to do.
func (q *Queue) DropTask(id string) { _ = q.inspector.DeleteTask(Name, id) }

// Monitor returns asynqmon, to be served at rootPath. The caller closes it.
func (q *Queue) Monitor(rootPath string) *asynqmon.HTTPHandler {
	return asynqmon.New(asynqmon.Options{RootPath: rootPath, RedisConnOpt: q.dial})
}
