package schedule

import (
	"cmp"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Position is a place in an endpoint's deliveries, which go by due time and then by id.
type Position struct {
	DueAt    int64
	Delivery webhook.ID
}

// Compare orders positions.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.DueAt, other.DueAt), p.Delivery.Compare(other.Delivery))
}

// Ask is a request for an endpoint's first Limit deliveries after a position.
type Ask struct {
	Endpoint webhook.ID
	After    Position
	Limit    int
	Answer   []Candidate
	room     int // for deliveries
	slots    int // for requests at once
}

// Candidate is an unfinished delivery.
type Candidate struct {
	webhook.Ticket
	DueAt           int64
	Weight          int
	EndpointVersion int64
	// Line is empty, unless it is ordered: then it stands for the ordering key.
	Line string
}

// Position is where c stands.
func (c Candidate) Position() Position { return Position{c.DueAt, c.Delivery} }

// Asks returns what to read now. If that is nothing, wakeAt is when to ask again even without
// news; it is zero if there is no such time.
func (s *Scheduler) Asks(now time.Time) (asks []*Ask, wakeAt time.Time) {
	s.ring(now)
	if s.alarm != never {
		wakeAt = time.UnixMilli(s.alarm)
	}
	ready := map[*tenant][]*Ask{}
	for l := range s.due {
		if !l.endpoint.Active() {
			delete(s.due, l) // an edit's news, or the sweep, brings it back
			continue
		}
		slots, wait, until := l.room(now)
		if s.paused && l.endpoint.Settings.RateLimit != nil {
			slots, wait = 0, wire.WaitRateLimit
		}
		if room := min(slots*min(l.chainLength(), s.taskSize), s.sharedRoom(l, l.nextWeight)); room > 0 {
			t := s.tenant(l.endpoint.Tenant)
			ready[t] = append(ready[t], &Ask{Endpoint: l.key, After: l.cursor, room: room, slots: slots})
			continue
		}
		s.setWait(l, cmp.Or(wait, wire.WaitConcurrency))
		if !until.IsZero() && (wakeAt.IsZero() || until.Before(wakeAt)) {
			wakeAt = until
		}
	}
	return s.share(ready), wakeAt
}

// Admit takes answered asks, and returns the attempts that now go. The caller sets their Task.
func (s *Scheduler) Admit(asks []*Ask, now time.Time) (released []*Flight) {
	for _, ask := range asks {
		l := s.lanes[ask.Endpoint]
		if len(ask.Answer) > 0 && ask.Answer[0].EndpointVersion != l.endpoint.Version {
			s.stale[l] = struct{}{}
			continue
		}
		admitted := s.admit(l, ask, now)
		l.chain(admitted, ask.slots)
		released = append(released, admitted...)
		if l.nextDue > now.UnixMilli() {
			s.file(l, now)
			s.setWait(l, "")
		}
	}
	return released
}

func (s *Scheduler) admit(l *lane, ask *Ask, now time.Time) (released []*Flight) {
	room := ask.room
	for _, c := range ask.Answer {
		if s.flights[c.Ticket] == nil && !l.contests(c) {
			if c.DueAt > now.UnixMilli() || room == 0 || !s.fits(l, c.Weight) {
				l.nextDue, l.nextWeight = c.DueAt, c.Weight
				return released
			}
			flight := &Flight{Ticket: c.Ticket, Tenant: l.endpoint.Tenant, Endpoint: l.key, Weight: c.Weight, Line: c.Line}
			s.takeOff(flight)
			l.spend(now)
			released, room, l.rewound = append(released, flight), room-1, false
		}
		l.cursor = c.Position()
	}
	if len(ask.Answer) < ask.Limit {
		l.nextDue, l.nextWeight = never, 0
	}
	return released
}
