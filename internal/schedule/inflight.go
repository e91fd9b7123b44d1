package schedule

import (
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// Released is an attempt that is in flight.
type Released struct {
	protocol.InFlight
	// Edits is how often its endpoint had been edited.
	Edits int64
	// Chain is nil if it has a slot to itself.
	Chain *Chain
	// spare is how many more of its ordering group there is room for behind it.
	spare int
}

func (s *Scheduler) admit(q *endpointQueue, c protocol.Candidate) *Released {
	attempt := &Released{AttemptID: c.AttemptID, Tenant: q.endpoint.Tenant, Endpoint: q.key, Weight: c.Weight, OrderingGroup: c.OrderingGroup, Edits: q.endpoint.Edits()}
	s.begin(attempt)
	return attempt
}

func (s *Scheduler) begin(attempt *Released) {
	q, t, load := s.queue(attempt.Endpoint), s.tenant(attempt.Tenant), LoadOf(attempt.Weight)
	s.inFlight[attempt.AttemptID] = attempt
	q.joinGroup(attempt.OrderingGroup)
	s.total, t.load, q.load = s.total.Plus(load), t.load.Plus(load), q.load.Plus(load)
	s.turn++
	t.served, q.served, q.used = s.turn, s.turn, true
}

func (s *Scheduler) end(attempt *Released, now time.Time) {
	q, t, load := s.queues[attempt.Endpoint], s.tenants[attempt.Tenant], LoadOf(attempt.Weight)
	delete(s.inFlight, attempt.AttemptID)
	if waiting := q.leaveGroup(attempt.OrderingGroup); waiting != never {
		s.Wake(protocol.Wake{Endpoint: q.key, DueAt: waiting}, now)
	}
	if attempt.Chain != nil {
		if attempt.Chain.left--; attempt.Chain.left > 0 {
			q.chained--
		}
	}
	s.total, t.load, q.load = s.total.Minus(load), t.load.Minus(load), q.load.Minus(load)
}

// Complete frees an attempt's slot, and learns from its outcome. A completion is not current, and changes nothing,
// unless its task still has the attempt.
func (s *Scheduler) Complete(c protocol.Completion, now time.Time) (current bool) {
	attempt := s.inFlight[c.AttemptID]
	if attempt == nil || attempt.Task != c.Task {
		return false
	}
	defer s.end(attempt, now)
	if c.Requeued {
		s.Wake(protocol.Wake{Endpoint: attempt.Endpoint}, now) // the cursor has passed it, and it may be unfinished
		return true
	}
	if q := s.queues[attempt.Endpoint]; c.HoldMs > 0 && q.endpoint != nil && attempt.Edits != q.endpoint.Edits() {
		c.HoldMs, s.stale[q] = 0, struct{}{} // it may be an old URL's, so the row decides
	}
	s.Observe(attempt.Endpoint, c, now)
	return true
}

// Observe learns from an attempt's outcome, if its endpoint's settings are at hand.
func (s *Scheduler) Observe(endpoint webhook.ID, c protocol.Completion, now time.Time) {
	if q := s.queues[endpoint]; q != nil && q.endpoint != nil {
		q.observe(c, now)
		s.markUnsaved(q)
	}
}

// Reset replaces what is in flight with what the database says. Each endpoint with an attempt in flight, before or
// after, starts from its first row.
func (s *Scheduler) Reset(attempts []protocol.InFlight, now time.Time) {
	for _, attempt := range s.inFlight {
		s.end(attempt, now)
		s.stale[s.queues[attempt.Endpoint]] = struct{}{} // its completion may have been lost, with a hold in it
		s.Wake(protocol.Wake{Endpoint: attempt.Endpoint}, now)
	}
	// A void task is claimed for a moment too. Of two claims of one attempt, only the newer task's can be real.
	slices.SortFunc(attempts, func(a, b protocol.InFlight) int { return b.Task.Compare(a.Task) })
	for _, attempt := range attempts {
		if s.inFlight[attempt.AttemptID] == nil {
			s.begin(&Released{InFlight: attempt})
			s.Wake(protocol.Wake{Endpoint: attempt.Endpoint}, now)
		}
	}
}

// Tasks returns the tasks that have an attempt in flight.
func (s *Scheduler) Tasks() []webhook.ID {
	var tasks []webhook.ID
	for _, attempt := range s.inFlight {
		tasks = append(tasks, attempt.Task)
	}
	slices.SortFunc(tasks, webhook.ID.Compare)
	return slices.Compact(tasks)
}
