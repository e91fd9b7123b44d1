package queue

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hibiken/asynq"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// These tests fail if an upgrade of asynq changes a private key or script that this package leans on.

func embeddedQueue(t *testing.T) *Queue {
	server, err := StartEmbedded()
	require.NoError(t, err)
	t.Cleanup(server.Close)
	q := server.Queue(webhook.NewID())
	t.Cleanup(q.Close)
	return q
}

func TestAsynqKeepsItsStateWhereWeLook(t *testing.T) {
	q, ctx, task, gone := embeddedQueue(t), t.Context(), webhook.NewID(), webhook.NewID()
	require.NoError(t, q.Enqueue(ctx, protocol.Task{ID: task}))
	require.Equal(t, []string{task.String()}, q.redis.LRange(ctx, pendingKey, 0, -1).Val())
	require.True(t, q.redis.SIsMember(ctx, allQueuesKey, Name).Val())
	missing, err := q.Missing(ctx, []webhook.ID{task, gone})
	require.NoError(t, err)
	require.Equal(t, []webhook.ID{gone}, missing)
	require.NoError(t, q.inspector.ArchiveTask(Name, task.String()))
	require.Equal(t, []string{task.String()}, q.redis.ZRange(ctx, archivedKey, 0, -1).Val())
	require.NoError(t, q.redis.Rename(ctx, archivedKey, retryKey).Err())
	retrying, err := q.inspector.ListRetryTasks(Name)
	require.NoError(t, err)
	require.Len(t, retrying, 1)

	require.NoError(t, q.redis.LPush(ctx, activeKey, task.String()).Err())
	info, err := q.inspector.GetQueueInfo(Name)
	require.NoError(t, err)
	require.Equal(t, 1, info.Active)

	require.NoError(t, q.inspector.PauseQueue(Name))
	fromOutside, err := q.MirrorPause(ctx, false)
	require.NoError(t, err)
	require.True(t, fromOutside)
}

type fullWorker struct {
	Handler
	hasRoom   atomic.Bool
	asked     loop.Signal
	delivered chan protocol.Task
}

func (w *fullWorker) AwaitRoom(ctx context.Context) bool {
	w.asked.Raise()
	return loop.Sleep(ctx, time.Millisecond) && w.hasRoom.Load()
}

func (w *fullWorker) Deliver(task protocol.Task, admitted func()) {
	admitted()
	w.delivered <- task
}

func TestTheHookHoldsBackAsynqsDequeue(t *testing.T) {
	q, w := embeddedQueue(t), &fullWorker{asked: loop.NewSignal(), delivered: make(chan protocol.Task, 1)}
	task := protocol.Task{ID: webhook.NewID(), Term: 7, Attempts: []protocol.TaskAttempt{{Edits: 2}}}
	task.Attempts[0].Delivery = webhook.NewID()
	require.NoError(t, q.Enqueue(t.Context(), task))
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- q.Work(ctx, 1, w) }()
	for range 3 {
		select {
		case <-w.asked:
		case <-w.delivered:
			require.Fail(t, "a task was taken without room")
		}
	}
	info, err := q.inspector.GetTaskInfo(Name, task.ID.String())
	require.NoError(t, err)
	require.Equal(t, asynq.TaskStatePending, info.State)
	w.hasRoom.Store(true)
	require.Equal(t, task, <-w.delivered)
	stop()
	require.NoError(t, <-stopped)
}
