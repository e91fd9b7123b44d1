package schedule

import (
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
)

// Flight is an attempt that has been released and is not yet known to be recorded.
type Flight struct {
	webhook.Ticket
	Tenant   string
	Endpoint webhook.ID
	Weight   int
	Line     string
	Task     webhook.ID
	// Chain is nil if it has a slot to itself.
	Chain *Chain
}

// Chain is shared by flights that go one after the other in one slot, which is free when all have landed.
type Chain struct{ left int }

func (s *Scheduler) takeOff(f *Flight) {
	l, t, load := s.lane(f.Endpoint), s.tenant(f.Tenant), LoadOf(f.Weight)
	s.flights[f.Ticket] = f
	if f.Line != "" {
		l.lines[f.Line] = never
	}
	s.total, t.load, l.load = s.total.Plus(load), t.load.Plus(load), l.load.Plus(load)
	s.turn++
	t.served, l.served, l.used = s.turn, s.turn, true
}

func (s *Scheduler) land(f *Flight, now time.Time) {
	l, t, load := s.lanes[f.Endpoint], s.tenants[f.Tenant], LoadOf(f.Weight)
	delete(s.flights, f.Ticket)
	if waiting, ordered := l.lines[f.Line]; ordered && waiting != never {
		s.Wake(webhook.Wake{Endpoint: l.key, DueAt: waiting}, now)
	}
	delete(l.lines, f.Line)
	if f.Chain != nil {
		if f.Chain.left--; f.Chain.left > 0 {
			l.chained--
		}
	}
	s.total, t.load, l.load = s.total.Minus(load), t.load.Minus(load), l.load.Minus(load)
}

// Finish frees an attempt's slot, and learns from its outcome. It returns the endpoint, if an
// attempt was made and its settings are at hand.
func (s *Scheduler) Finish(f webhook.Finished, now time.Time) *webhook.Endpoint {
	flight := s.flights[f.Ticket]
	if !f.SkippedBy.IsZero() {
		// News that comes late may find the ticket in a newer task.
		if flight != nil && flight.Task == f.SkippedBy {
			s.land(flight, now)
			s.Wake(webhook.Wake{Endpoint: flight.Endpoint}, now) // the cursor has passed it, and it may be unfinished
		}
		return nil
	}
	if flight != nil {
		defer s.land(flight, now)
	}
	l := s.lane(f.Endpoint)
	if l.endpoint != nil {
		l.observe(f, now)
		s.markUnsaved(l)
	}
	return l.endpoint
}

// Reset replaces what is in flight with what the database says, and has every lane start from its first row.
func (s *Scheduler) Reset(flights []Flight, now time.Time) {
	for _, f := range s.flights {
		s.land(f, now)
	}
	for _, f := range flights {
		if s.flights[f.Ticket] == nil {
			s.takeOff(&f)
		}
	}
	for key := range s.lanes {
		s.Wake(webhook.Wake{Endpoint: key}, now)
	}
}

// Tasks returns the tasks that have an attempt in flight.
func (s *Scheduler) Tasks() []webhook.ID {
	var tasks []webhook.ID
	for _, f := range s.flights {
		tasks = append(tasks, f.Task)
	}
	slices.SortFunc(tasks, webhook.ID.Compare)
	return slices.Compact(tasks)
}
