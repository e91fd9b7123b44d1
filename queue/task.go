package queue

import (
	"iter"
	"slices"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/schedule"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// Task is the payload of an asynq task.
type Task struct {
	ID       webhook.ID           `json:"-"`
	Attempts []protocol.AttemptID `json:"deliveries"`
	// Excess is what a worker cut from the end of Attempts, to be handed back.
	Excess []protocol.AttemptID `json:"-"`
	// Chains has the length of each run of Attempts that must go one after the other. Without it, all go at once.
	Chains []int      `json:"chains,omitzero"`
	Epoch  webhook.ID `json:"epoch,omitzero"`
	Bytes  int        `json:"bytes,omitzero"` // of large bodies
}

// EachChain yields the attempts of each chain.
func (t Task) EachChain() iter.Seq[[]protocol.AttemptID] {
	if t.Chains == nil {
		return slices.Chunk(t.Attempts, 1)
	}
	return func(yield func([]protocol.AttemptID) bool) {
		rest := t.Attempts
		for _, length := range t.Chains {
			if length = min(length, len(rest)); length == 0 || !yield(rest[:length]) {
				return
			}
			rest = rest[length:]
		}
	}
}

// pack puts flights in tasks of about equal size. It never splits a chain.
func pack(flights []*schedule.Released, taskSize int) (tasks []*Task) {
	var chains [][]*schedule.Released
	for start, i := 0, 0; i < len(flights); i++ {
		if chain := flights[i].Chain; chain == nil || i+1 == len(flights) || flights[i+1].Chain != chain {
			chains, start = append(chains, flights[start:i+1]), i+1
		}
	}
	// The deliveries of one event have neighbouring ids, so a task loads its data once.
	slices.SortFunc(chains, func(a, b []*schedule.Released) int { return a[0].Delivery.Compare(b[0].Delivery) })
	even := len(flights) / max(1, (len(flights)+taskSize-1)/taskSize)
	var task *Task
	for _, chain := range chains {
		bytes := 0
		for _, flight := range chain {
			bytes += schedule.LoadOf(flight.Weight).Bytes
		}
		if task == nil || len(task.Attempts) > even || len(task.Attempts)+len(chain) > taskSize || task.Bytes+bytes > maxTaskBytes {
			task = &Task{ID: webhook.NewID()}
			tasks = append(tasks, task)
		}
		task.Bytes += bytes
		if len(chains) < len(flights) {
			task.Chains = append(task.Chains, len(chain))
		}
		for _, flight := range chain {
			flight.Task, task.Attempts = task.ID, append(task.Attempts, flight.AttemptID)
		}
	}
	return tasks
}
