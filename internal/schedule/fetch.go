package schedule

import (
	"cmp"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/wire"
)

// Fetch is a FetchRequest with the room that the scheduler has kept for its answer.
type Fetch struct {
	protocol.FetchRequest
	queue     *endpointQueue
	room      int  // for deliveries
	slots     int  // for requests at once
	fromWakes bool // it was answered from wakes
}

// Unanswered returns the requests that the database must answer.
func Unanswered(fetches []*Fetch) (requests []*protocol.FetchRequest) {
	for _, fetch := range fetches {
		if !fetch.fromWakes {
			requests = append(requests, &fetch.FetchRequest)
		}
	}
	return requests
}

// Fetches returns what to read now. If that is nothing, wakeAt is when to ask again even without a
// notification; it is zero if there is no such time.
func (s *Scheduler) Fetches(now time.Time) (fetches []*Fetch, wakeAt time.Time) {
	s.markAllDue(now)
	if next := s.upcoming.nextDue(); next != never {
		wakeAt = time.UnixMilli(next)
	}
	ready := map[*tenant][]*Fetch{}
	for q := range s.due {
		if !q.endpoint.TakesTests() || q.endpoint.IsPolled() {
			delete(s.due, q) // an edit's notification, or the sweep, brings it back
			q.nextDue, q.fromWakes = never, nil
			continue
		}
		off := !q.endpoint.Active()
		if off {
			q.fromWakes, q.rewound = nil, true
		}
		slots, wait, until := q.room(now)
		if room := min(slots*min(q.chainLength(now), s.taskSize), s.sharedRoom(q, q.nextWeight)); room > 0 {
			t := s.tenant(q.endpoint.Tenant)
			ready[t] = append(ready[t], &Fetch{Endpoint: q.key, After: q.cursor, TestsOnly: off, queue: q, room: room, slots: slots})
			continue
		}
		s.setWait(q, cmp.Or(wait, wire.WaitConcurrency))
		if !until.IsZero() && (wakeAt.IsZero() || until.Before(wakeAt)) {
			wakeAt = until
		}
	}
	fetches = s.share(ready)
	for _, fetch := range fetches {
		q := fetch.queue
		if fetch.fromWakes = q.fromWakes != nil && q.dueAfterWakes > now.UnixMilli(); fetch.fromWakes {
			fetch.Found = slices.SortedFunc(slices.Values(q.fromWakes), func(a, b protocol.Candidate) int { return a.Position().Compare(b.Position()) })
		}
		q.fromWakes = nil
	}
	return fetches, wakeAt
}

// Release takes answered fetches, and returns the attempts that now go. The caller sets their Task.
func (s *Scheduler) Release(fetches []*Fetch, now time.Time) (released []*Released) {
	for _, fetch := range fetches {
		q := fetch.queue
		if len(fetch.Found) > 0 && fetch.Found[0].EndpointVersion > q.endpoint.Version {
			s.stale[q] = struct{}{}
			continue
		}
		admitted := s.release(fetch, now)
		s.chain(admitted, fetch, now)
		released = append(released, admitted...)
		if q.nextDue > now.UnixMilli() {
			s.updateDue(q, now)
			s.setWait(q, "")
		}
	}
	return released
}

func (s *Scheduler) release(fetch *Fetch, now time.Time) (released []*Released) {
	q, room := fetch.queue, fetch.room
	if fetch.fromWakes || fetch.TestsOnly {
		// Only a whole fetch shows that nothing lies between two deliveries, so the cursor stays.
		defer func(cursor protocol.Position) { q.cursor, q.rewound = cursor, true }(q.cursor)
	}
	if fetch.fromWakes {
		defer func() { q.nextDue = min(q.nextDue, q.dueAfterWakes) }()
	}
	for _, c := range fetch.Found {
		if s.inFlight[c.AttemptID] == nil && !q.waitsForGroup(c) {
			if c.DueAt > now.UnixMilli() || room == 0 || !s.fits(q, c.Weight) {
				q.nextDue, q.nextWeight = c.DueAt, c.Weight
				return released
			}
			q.spend(c.AttemptID, now)
			released, room, q.rewound = append(released, s.admit(q, c)), room-1, false
		}
		q.cursor = c.Position()
	}
	if fetch.fromWakes || fetch.TestsOnly || len(fetch.Found) < fetch.Limit {
		q.nextDue, q.nextWeight = never, 0
	}
	return released
}
