package queue

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/recapito-dev/recapito/internal/schedule"
)

// Slots bounds the attempts, and the bytes of large bodies, that a worker holds.
type Slots struct{ attempts, bytes *semaphore.Weighted }

func newSlots(concurrency int) Slots {
	return Slots{semaphore.NewWeighted(int64(concurrency)), semaphore.NewWeighted(schedule.WorkerBytes)}
}

// admit takes what task needs. Attempts that there is no slot for now become its Excess: waiting for one
// could take as long as a timeout, while another worker has room.
func (s Slots) admit(ctx context.Context, task *Task) error {
	if task.Bytes > 0 {
		if err := s.bytes.Acquire(ctx, int64(task.Bytes)); err != nil {
			return err
		}
	}
	fit := 0
	for fit < len(task.Attempts) && s.attempts.TryAcquire(1) {
		fit++
	}
	task.Attempts, task.Excess = task.Attempts[:fit], task.Attempts[fit:]
	return nil
}

// await reports whether that many slots were free at some moment before ctx ended.
func (s Slots) await(ctx context.Context, attempts int) bool {
	if s.attempts.Acquire(ctx, int64(attempts)) != nil {
		return false
	}
	s.attempts.Release(int64(attempts))
	return true
}

// Free gives back part of what a task took.
func (s Slots) Free(load schedule.Load) {
	s.attempts.Release(int64(load.Attempts))
	s.bytes.Release(int64(load.Bytes))
}
