// Package protocol has the messages and records that the API, the leader and the workers exchange.
// They stand apart from the coordinator so that the store, the queue and the scheduler need not import it.
package protocol

import (
	"math"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Notification tells the leader what has changed in the database, so that it need not poll. It may be
// lost, late or doubled: the leader's sweep and its rescuer find the same in the rows.
type Notification struct {
	Wakes       []Wake       `json:"wakes,omitzero"`
	Completions []Completion `json:"completions,omitzero"`
	// Polled is the attempts of poll endpoints that were recorded. The leader did not release them.
	Polled []Polled `json:"polled,omitzero"`
	// Changed is the deliveries whose entry in asynqmon's Retry or Archived tab is out of date.
	Changed []webhook.ID `json:"changed,omitzero"`
	// Workers says that a worker has come or gone.
	Workers bool `json:"workers,omitzero"`
	// CannotRecord says that a worker holds an answer that the database will not take.
	CannotRecord bool `json:"cannotRecord,omitzero"`
}

// Size counts the entries of n.
func (n *Notification) Size() int {
	return len(n.Wakes) + len(n.Completions) + len(n.Polled) + len(n.Changed)
}

// IsEmpty reports whether n says nothing.
func (n *Notification) IsEmpty() bool { return n.Size() == 0 && !n.Workers && !n.CannotRecord }

// Add merges other into n.
func (n *Notification) Add(other Notification) {
	n.Wakes = append(n.Wakes, other.Wakes...)
	n.Completions = append(n.Completions, other.Completions...)
	n.Polled = append(n.Polled, other.Polled...)
	n.Changed = append(n.Changed, other.Changed...)
	n.Workers = n.Workers || other.Workers
	n.CannotRecord = n.CannotRecord || other.CannotRecord
}

// AnyVersion in a wake makes the leader read the endpoint again, whichever version it has.
const AnyVersion = math.MaxInt64

// Wake says that an endpoint has a delivery that is due at DueAt, in Unix milliseconds.
type Wake struct {
	Endpoint webhook.ID `json:"endpoint"`
	DueAt    int64      `json:"dueAt"`
	// Version is the endpoint's, where the sender knows it.
	Version int64 `json:"version,omitzero"`
	// Probe says that the endpoint is thought to be mended, so an open circuit is probed at once.
	Probe bool `json:"probe,omitzero"`
	// Deliveries is all that the commit added for the endpoint, if they are few. It saves the leader a fetch.
	Deliveries []Candidate `json:"deliveries,omitzero"`
}

// Completion says that a task is done with an attempt, so the attempt's slot is free.
type Completion struct {
	AttemptID
	Task webhook.ID `json:"task"`
	// Requeued says that the attempt was not made. If its delivery is unfinished, the leader releases it again.
	Requeued bool `json:"requeued,omitzero"`

	ErrorCode  wire.ErrorCode `json:"errorCode,omitzero"`
	DurationMs int64          `json:"durationMs,omitzero"`
	// FailedAt is when a failed attempt ended, in Unix milliseconds, as its row has it.
	FailedAt int64 `json:"failedAt,omitzero"`
	// HoldMs is how long the receiver has asked for no more requests.
	HoldMs int64 `json:"holdMs,omitzero"`
}

// Polled is how a poller's attempt ended.
type Polled struct {
	Endpoint webhook.ID `json:"endpoint"`
	Completion
}

// Edited notifies that an endpoint has changed.
func Edited(e *webhook.Endpoint) Notification {
	return Notification{Wakes: []Wake{{Endpoint: e.Key, Version: e.Version}}}
}

// Requeued notifies that a task will not make these attempts.
func Requeued(task webhook.ID, attempts []AttemptID) (n Notification) {
	for _, attempt := range attempts {
		n.Completions = append(n.Completions, Completion{AttemptID: attempt, Task: task, Requeued: true})
	}
	return n
}
