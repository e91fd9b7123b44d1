// Package schedule decides which deliveries may go now. Every kind of waiting is the same here: the
// delivery stays a row until its endpoint's queue has room. It does no I/O, and is given the time.
package schedule

import (
	"math"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const never = math.MaxInt64

// Horizon is how far ahead the Scheduler must know of deliveries. It forgets an endpoint that is due much later, so
// its caller must wake each endpoint again once that is due within this time.
const Horizon = time.Minute

// Scheduler holds what is in flight, and a queue for each endpoint with recent work. All of it can be
// rebuilt from the database. It is not for concurrent use.
type Scheduler struct {
	capacity Load
	taskSize int
	total    Load
	inFlight map[protocol.AttemptID]*Released
	tenants  map[string]*tenant
	queues   map[webhook.ID]*endpointQueue

	stale    map[*endpointQueue]struct{} // their settings must be read
	due      map[*endpointQueue]struct{} // they have a delivery that is due
	woken    map[*endpointQueue]struct{} // they have had a wake, and may be poll endpoints
	upcoming upcoming
	unsaved  []*endpointQueue
	turn     int // rises with each release, to tell who was served last
}

// New returns a Scheduler with nothing in flight.
func New() *Scheduler {
	return &Scheduler{
		inFlight: map[protocol.AttemptID]*Released{}, tenants: map[string]*tenant{}, queues: map[webhook.ID]*endpointQueue{},
		stale: map[*endpointQueue]struct{}{}, due: map[*endpointQueue]struct{}{}, woken: map[*endpointQueue]struct{}{},
	}
}

// SetCapacity says how much all workers together can hold, and how many attempts fit in a task.
func (s *Scheduler) SetCapacity(capacity Load, taskSize int) {
	s.capacity, s.taskSize = capacity, taskSize
}

func (s *Scheduler) queue(endpoint webhook.ID) *endpointQueue {
	q := s.queues[endpoint]
	if q == nil {
		q = &endpointQueue{key: endpoint, nextDue: never, window: firstWindow, groups: map[string]*orderingGroup{}}
		s.queues[endpoint], s.stale[q] = q, struct{}{}
	}
	return q
}

// Wake notes that an endpoint has work.
func (s *Scheduler) Wake(w protocol.Wake, now time.Time) {
	q := s.queue(w.Endpoint)
	if e := q.endpoint; e != nil && (w.Version > e.Version || e.Deleted || e.Unreadable) {
		s.stale[q] = struct{}{}
	}
	if q.endpoint == nil || q.endpoint.IsPolled() {
		s.woken[q] = struct{}{}
	}
	if w.Probe {
		q.probeNow()
	}
	q.noteWake(w.Deliveries, now)
	// Commits end out of order, so the new delivery may lie behind the cursor.
	if from := (protocol.Position{DueAt: w.DueAt}); from.Compare(q.cursor) < 0 {
		q.cursor, q.rewound = from, true
	}
	q.nextDue = min(q.nextDue, w.DueAt)
	s.updateDue(q, now)
}

// updateDue puts q among the due queues, or notes when it will be.
func (s *Scheduler) updateDue(q *endpointQueue, now time.Time) {
	if delete(s.due, q); q.nextDue <= now.UnixMilli() {
		s.due[q] = struct{}{}
	} else if q.nextDue != never {
		s.upcoming.put(q)
		return
	}
	s.upcoming.remove(q)
}

// Stale returns up to limit endpoints whose settings must be given to SetEndpoints before the next Fetches.
func (s *Scheduler) Stale(limit int) (endpoints []webhook.ID) {
	for q := range s.stale {
		if endpoints = append(endpoints, q.key); len(endpoints) == limit {
			break
		}
	}
	return endpoints
}

// SetEndpoints takes what was found of the endpoints that Stale named, and returns those that are deleted or gone.
func (s *Scheduler) SetEndpoints(asked []webhook.ID, found []webhook.EndpointHealth, now time.Time) (deleted []webhook.ID) {
	for _, e := range found {
		q := s.queue(e.Endpoint.Key)
		if q.adopt(e, now) {
			s.markUnsaved(q)
		}
		delete(s.stale, q)
	}
	for _, key := range asked {
		q := s.queue(key)
		if _, gone := s.stale[q]; gone {
			q.endpoint = &webhook.Endpoint{Key: key, Deleted: true}
			delete(s.stale, q)
		}
		if q.endpoint.Deleted {
			deleted = append(deleted, key)
		}
	}
	return deleted
}

// WokenPolls returns the poll endpoints that have had a wake since the last call, or were deleted. Nothing may be stale.
func (s *Scheduler) WokenPolls() (endpoints []webhook.ID) {
	for q := range s.woken {
		if delete(s.woken, q); q.endpoint != nil && (q.endpoint.IsPolled() || q.endpoint.Deleted) {
			endpoints = append(endpoints, q.key)
		}
	}
	return endpoints
}

func (s *Scheduler) setWait(q *endpointQueue, wait wire.Wait) {
	if q.health.WaitingFor != wait {
		q.health.WaitingFor = wait
		s.markUnsaved(q)
	}
}

func (s *Scheduler) markUnsaved(q *endpointQueue) {
	if !q.unsaved {
		q.unsaved, s.unsaved = true, append(s.unsaved, q)
	}
}

// Unsaved returns some of the endpoints whose health has changed, the longest unsaved first. With many
// busy endpoints it takes only a part, so that each is written every few seconds and not at every attempt.
func (s *Scheduler) Unsaved() (changed []webhook.EndpointHealth) {
	const least, part = 50, 20
	count := min(max(least, len(s.unsaved)/part), len(s.unsaved), maxRound)
	for _, q := range s.unsaved[:count] {
		q.unsaved = false
		changed = append(changed, webhook.EndpointHealth{Endpoint: q.endpoint, Health: q.health})
	}
	s.unsaved = s.unsaved[count:]
	return changed
}

// Forget drops the queues and tenants that have been idle since it was last called.
func (s *Scheduler) Forget(now time.Time) {
	for key, q := range s.queues {
		_, stale := s.stale[q]
		if !stale && q.idle(now) {
			delete(s.queues, key)
			delete(s.due, q)
			s.upcoming.remove(q)
		}
		q.used = false
	}
	for id, t := range s.tenants {
		if t.load.Attempts == 0 {
			delete(s.tenants, id)
		}
	}
}

// markAllDue moves the queues whose time has come to due.
func (s *Scheduler) markAllDue(now time.Time) {
	for s.upcoming.nextDue() <= now.UnixMilli() {
		s.updateDue(s.upcoming[0], now)
	}
}
