package queue

import (
	"iter"
	"slices"

	"github.com/recapito-dev/recapito/internal/schedule"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// Task is the payload of an asynq task.
type Task struct {
	ID      webhook.ID       `json:"-"`
	Tickets []webhook.Ticket `json:"deliveries"`
	// Excess is what a worker cut from the end of Tickets, to be handed back.
	Excess []webhook.Ticket `json:"-"`
	// Chains has the length of each run of Tickets that must go one after the other. Without it, all go at once.
	Chains []int      `json:"chains,omitzero"`
	Epoch  webhook.ID `json:"epoch,omitzero"`
	Bytes  int        `json:"bytes,omitzero"` // of large bodies
}

// EachChain yields the tickets of each chain.
func (t Task) EachChain() iter.Seq[[]webhook.Ticket] {
	if t.Chains == nil {
		return slices.Chunk(t.Tickets, 1)
	}
	return func(yield func([]webhook.Ticket) bool) {
		rest := t.Tickets
		for _, length := range t.Chains {
			if length = min(length, len(rest)); length == 0 || !yield(rest[:length]) {
				return
			}
			rest = rest[length:]
		}
	}
}

// pack puts flights in tasks of about equal size. It never splits a chain.
func pack(flights []*schedule.Flight, taskSize int) (tasks []*Task) {
	var chains [][]*schedule.Flight
	for start, i := 0, 0; i < len(flights); i++ {
		if chain := flights[i].Chain; chain == nil || i+1 == len(flights) || flights[i+1].Chain != chain {
			chains, start = append(chains, flights[start:i+1]), i+1
		}
	}
	// The deliveries of one event have neighbouring ids, so a task loads its data once.
	slices.SortFunc(chains, func(a, b []*schedule.Flight) int { return a[0].Delivery.Compare(b[0].Delivery) })
	even := len(flights) / max(1, (len(flights)+taskSize-1)/taskSize)
	var task *Task
	for _, chain := range chains {
		bytes := 0
		for _, flight := range chain {
			bytes += schedule.LoadOf(flight.Weight).Bytes
		}
		if task == nil || len(task.Tickets) > even || len(task.Tickets)+len(chain) > taskSize || task.Bytes+bytes > maxTaskBytes {
			task = &Task{ID: webhook.NewID()}
			tasks = append(tasks, task)
		}
		task.Bytes += bytes
		if len(chains) < len(flights) {
			task.Chains = append(task.Chains, len(chain))
		}
		for _, flight := range chain {
			flight.Task, task.Tickets = task.ID, append(task.Tickets, flight.Ticket)
		}
	}
	return tasks
}
