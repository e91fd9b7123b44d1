package protocol

import (
	"cmp"

	"github.com/recapito-dev/recapito/internal/webhook"
)

// AttemptID names the next attempt of a delivery. Once that attempt is recorded the id matches no row,
// so a task that runs twice sends once.
type AttemptID struct {
	Delivery webhook.ID `json:"id"`
	Attempts int        `json:"attempts,omitzero"` // made before this one
}

// Position is a place in an endpoint's deliveries, which go by due time and then by id.
type Position struct {
	DueAt    int64
	Delivery webhook.ID
}

// Compare orders positions.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.DueAt, other.DueAt), p.Delivery.Compare(other.Delivery))
}

// FetchRequest asks the database for an endpoint's first Limit unfinished deliveries after a position.
type FetchRequest struct {
	Endpoint webhook.ID
	After    Position
	Limit    int
	// TestsOnly is for an endpoint that is off. It finds tests that have had no attempt, wherever they are.
	TestsOnly bool
	// Found is the answer, in order.
	Found []Candidate
}

// GroupRequest asks the database for the first Limit deliveries of the ordering group that Head is in.
type GroupRequest struct {
	Head  webhook.ID
	Limit int
	// Found is the answer, in order. Each DueAt is when that delivery is due once it is first.
	Found []Candidate
}

// Candidate is an unfinished delivery, with what the scheduler needs to know of it.
type Candidate struct {
	AttemptID
	DueAt           int64 `json:"dueAt"`
	Weight          int   `json:"weight"`
	EndpointVersion int64 `json:"-"`
	// OrderingGroup is empty unless the delivery is ordered. Then it stands for the ordering key.
	OrderingGroup string `json:"-"`
}

// Position is where c stands.
func (c Candidate) Position() Position { return Position{c.DueAt, c.Delivery} }

// InFlight is an attempt that the leader has released and does not yet know to be complete.
type InFlight struct {
	AttemptID
	Task          webhook.ID
	Tenant        string
	Endpoint      webhook.ID
	Weight        int
	OrderingGroup string
}
