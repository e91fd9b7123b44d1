package coordinator

import (
	"slices"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/schedule"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const (
	maxTaskAttempts = 250
	// tasksPerWorker is how many full tasks fit in the largest worker. A smaller worker requeues what it has no slots for.
	tasksPerWorker = 8
)

// fleet is what the live workers add up to.
type fleet struct {
	capacity schedule.Load
	taskSize int
}

func fleetOf(workers []protocol.Worker) fleet {
	if len(workers) == 0 {
		// Tasks are still enqueued, so asynqmon shows that they wait for a worker.
		workers = []protocol.Worker{{Concurrency: protocol.DefaultConcurrency}}
	}
	f := fleet{taskSize: 1}
	for _, w := range workers {
		f.capacity = f.capacity.Plus(schedule.Load{Attempts: w.Concurrency, Bytes: schedule.WorkerBytes})
		f.taskSize = max(f.taskSize, min(w.Concurrency/tasksPerWorker, maxTaskAttempts))
	}
	return f
}

// pack puts attempts in tasks of about equal size. It never splits a chain.
func pack(released []*schedule.Released, taskSize int) (tasks []*protocol.Task) {
	var chains [][]*schedule.Released
	for start, i := 0, 0; i < len(released); i++ {
		if chain := released[i].Chain; chain == nil || i+1 == len(released) || released[i+1].Chain != chain {
			chains, start = append(chains, released[start:i+1]), i+1
		}
	}
	// The deliveries of one event have neighbouring ids, so a task loads its data once.
	slices.SortFunc(chains, func(a, b []*schedule.Released) int { return a[0].Delivery.Compare(b[0].Delivery) })
	even := len(released) / max(1, (len(released)+taskSize-1)/taskSize)
	var task *protocol.Task
	for _, chain := range chains {
		bytes := 0
		for _, attempt := range chain {
			bytes += schedule.LoadOf(attempt.Weight).Bytes
		}
		if task == nil || len(task.Attempts) > even || len(task.Attempts)+len(chain) > taskSize || task.Bytes+bytes > schedule.TaskBytes {
			task = &protocol.Task{ID: webhook.NewID()}
			tasks = append(tasks, task)
		}
		task.Bytes += bytes
		if len(chains) < len(released) {
			task.Chains = append(task.Chains, len(chain))
		}
		for _, attempt := range chain {
			attempt.Task, task.Attempts = task.ID, append(task.Attempts, protocol.TaskAttempt{AttemptID: attempt.AttemptID, Edits: attempt.Edits})
		}
	}
	return tasks
}
