package handlers

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/schedule"
)

// othersFirst is how long a worker that had no slots for most of a task leaves the next to workers with more room.
const othersFirst = 50 * time.Millisecond

// slots bounds the attempts, and the bytes of large bodies, that a worker holds.
type slots struct {
	attempts, bytes *semaphore.Weighted
	overrun         atomic.Bool
}

func newSlots(concurrency int) *slots {
	return &slots{attempts: semaphore.NewWeighted(int64(concurrency)), bytes: semaphore.NewWeighted(schedule.WorkerBytes)}
}

// admit takes what task needs. It cuts off and returns the attempts that there is no room for now: waiting
// for one could take as long as a timeout, while another worker has room.
func (s *slots) admit(task *protocol.Task) (excess []protocol.AttemptID) {
	fit := 0
	if s.bytes.TryAcquire(int64(task.Bytes)) {
		for fit < len(task.Attempts) && s.attempts.TryAcquire(1) {
			fit++
		}
	} else {
		task.Bytes = 0
	}
	excess, task.Attempts = protocol.Task{Attempts: task.Attempts[fit:]}.AttemptIDs(), task.Attempts[:fit]
	if len(excess) > fit {
		s.overrun.Store(true)
	}
	return excess
}

// await reports whether a slot was free at some moment before ctx ended.
func (s *slots) await(ctx context.Context) bool {
	if s.overrun.Swap(false) && !loop.Sleep(ctx, othersFirst) || s.attempts.Acquire(ctx, 1) != nil {
		return false
	}
	s.attempts.Release(1)
	return true
}

func (s *slots) free(load schedule.Load) {
	s.attempts.Release(int64(load.Attempts))
	s.bytes.Release(int64(load.Bytes))
}
