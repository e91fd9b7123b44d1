package protocol

import (
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	// DefaultConcurrency is a worker's attempts in flight.
	DefaultConcurrency = 2000
	// WorkerTimeout is how long a worker may miss its heartbeats before its attempts go to others. It abandons them a little sooner.
	WorkerTimeout = 10 * time.Second
)

// Worker is a running worker process.
type Worker struct {
	ID          webhook.ID
	Concurrency int
	// SilentFor is the age of its last heartbeat, on the database's clock.
	SilentFor time.Duration
}

// Claim is a worker's hold on the attempts of one task. It lasts as long as the worker's heartbeat.
type Claim struct {
	Task, Worker webhook.ID
	Age          time.Duration
}

// Status is what the leader reads each time that it renews its lease.
type Status struct {
	Workers []Worker
	Claims  []Claim
	Paused  bool
}

// Progress is what any process can read to tell whether delivery has stalled.
type Progress struct {
	// StillFor is the time since a leader last saw that released work was moving.
	StillFor          time.Duration
	HasLeader, Paused bool
	Workers           int
}

// DeliveryState is what decides a delivery's tab in asynqmon. Nothing that a receiver said is in it, since it goes to Redis.
type DeliveryState struct {
	Status    wire.Status
	Resolved  bool
	Attempts  int
	DueAt     time.Time
	ErrorCode wire.ErrorCode
}

// Totals are over all tenants.
type Totals struct {
	Backlog, DeadLetters, FailingEndpoints int
	// OldestAge is how long ago an unfinished delivery was first due, and MostOverdue how long one has been due now.
	OldestAge, MostOverdue time.Duration
}
