package schedule

import (
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// Released is an attempt in attempt.
type Released struct {
	protocol.InFlight
	// Chain is nil if it has a slot to itself.
	Chain *Chain
}

// Chain is shared by attempts that go one after the other in one slot, which is free when all have landed.
type Chain struct{ left int }

func (s *Scheduler) begin(f *Released) {
	q, t, load := s.queue(f.Endpoint), s.tenant(f.Tenant), LoadOf(f.Weight)
	s.inFlight[f.AttemptID] = f
	if f.OrderingGroup != "" {
		q.groups[f.OrderingGroup] = never
	}
	s.total, t.load, q.load = s.total.Plus(load), t.load.Plus(load), q.load.Plus(load)
	s.turn++
	t.served, q.served, q.used = s.turn, s.turn, true
}

func (s *Scheduler) end(f *Released, now time.Time) {
	q, t, load := s.queues[f.Endpoint], s.tenants[f.Tenant], LoadOf(f.Weight)
	delete(s.inFlight, f.AttemptID)
	if waiting, ordered := q.groups[f.OrderingGroup]; ordered && waiting != never {
		s.Wake(protocol.Wake{Endpoint: q.key, DueAt: waiting}, now)
	}
	delete(q.groups, f.OrderingGroup)
	if f.Chain != nil {
		if f.Chain.left--; f.Chain.left > 0 {
			q.chained--
		}
	}
	s.total, t.load, q.load = s.total.Minus(load), t.load.Minus(load), q.load.Minus(load)
}

// Complete frees an attempt's slot, and learns from its outcome. It returns the endpoint, if an
// attempt was made and its settings are at hand.
func (s *Scheduler) Complete(f protocol.Completion, now time.Time) *webhook.Endpoint {
	attempt := s.inFlight[f.AttemptID]
	if f.Requeued {
		// Notification that comes late may find the attempt in a newer task.
		if attempt != nil && attempt.Task == f.Task {
			s.end(attempt, now)
			s.Wake(protocol.Wake{Endpoint: attempt.Endpoint}, now) // the cursor has passed it, and it may be unfinished
		}
		return nil
	}
	if attempt != nil {
		defer s.end(attempt, now)
	}
	q := s.queue(f.Endpoint)
	if q.endpoint != nil {
		q.observe(f, now)
		s.markUnsaved(q)
	}
	return q.endpoint
}

// Reset replaces what is in attempt with what the database says, and has every queue start from its first row.
func (s *Scheduler) Reset(attempts []protocol.InFlight, now time.Time) {
	for _, f := range s.inFlight {
		s.end(f, now)
	}
	for _, f := range attempts {
		if s.inFlight[f.AttemptID] == nil {
			s.begin(&Released{InFlight: f})
		}
	}
	for key := range s.queues {
		s.Wake(protocol.Wake{Endpoint: key}, now)
	}
}

// Tasks returns the tasks that have an attempt in attempt.
func (s *Scheduler) Tasks() []webhook.ID {
	var tasks []webhook.ID
	for _, f := range s.inFlight {
		tasks = append(tasks, f.Task)
	}
	slices.SortFunc(tasks, webhook.ID.Compare)
	return slices.Compact(tasks)
}
