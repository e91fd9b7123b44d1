package webhook

import "github.com/recapito-dev/recapito/wire"

// News tells the leader what has changed in the database, so that it need not poll. News may be
// lost: the leader's sweep finds the same in the rows, later.
type News struct {
	Wakes    []Wake     `json:"wakes,omitzero"`
	Attempts []Finished `json:"attempts,omitzero"`
	// Changed is deliveries whose entry in asynqmon's Retry or Archived tab is out of date.
	Changed []ID `json:"changed,omitzero"`
	// Workers says that a worker has come or gone.
	Workers bool `json:"workers,omitzero"`
}

// Size counts the entries of n.
func (n *News) Size() int { return len(n.Wakes) + len(n.Attempts) + len(n.Changed) }

// Add merges other into n.
func (n *News) Add(other News) {
	n.Wakes = append(n.Wakes, other.Wakes...)
	n.Attempts = append(n.Attempts, other.Attempts...)
	n.Changed = append(n.Changed, other.Changed...)
	n.Workers = n.Workers || other.Workers
}

// Wake says that an endpoint has a delivery that is due at DueAt, in Unix milliseconds.
type Wake struct {
	Endpoint ID    `json:"endpoint"`
	DueAt    int64 `json:"dueAt"`
	// Version is the endpoint's, where the sender knows it.
	Version int64 `json:"version,omitzero"`
}

// Finished says that an attempt is recorded, so its slot is free.
type Finished struct {
	Ticket
	Endpoint   ID             `json:"endpoint"`
	ErrorCode  wire.ErrorCode `json:"errorCode,omitzero"`
	DurationMs int64          `json:"durationMs,omitzero"`
	Dead       bool           `json:"dead,omitzero"`
	// SkippedBy is the task that made no attempt: the delivery had ended, its endpoint was off, its chain broke, or its worker was full.
	SkippedBy ID `json:"skippedBy,omitzero"`
}

// Edited is the news that an endpoint has changed.
func Edited(e *Endpoint) News { return News{Wakes: []Wake{{Endpoint: e.Key, Version: e.Version}}} }

// Skipped is the news that task will not make these attempts.
func Skipped(task ID, tickets []Ticket) (news News) {
	for _, ticket := range tickets {
		news.Attempts = append(news.Attempts, Finished{Ticket: ticket, SkippedBy: task})
	}
	return news
}
