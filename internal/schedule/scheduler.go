// Package schedule decides which deliveries may go now. Every kind of waiting is the same here: the
// delivery stays a row until its endpoint's lane has room. It does no I/O, and is given the time.
package schedule

import (
	"math"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const never = math.MaxInt64

// Scheduler holds what is in flight, and a lane for each endpoint with recent work. All of it can be
// rebuilt from the database. It is not for concurrent use.
type Scheduler struct {
	capacity Load
	taskSize int
	total    Load
	flights  map[webhook.Ticket]*Flight
	tenants  map[string]*tenant
	lanes    map[webhook.ID]*lane

	stale map[*lane]struct{} // their settings must be read
	due   map[*lane]struct{} // they have a delivery that is due
	// alarm is the earliest due time of the lanes that are not in due.
	alarm   int64
	unsaved []*lane
	turn    int // rises with each release, to tell who was served last
	paused  bool
}

// New returns a Scheduler with nothing in flight.
func New() *Scheduler {
	return &Scheduler{
		flights: map[webhook.Ticket]*Flight{}, tenants: map[string]*tenant{}, lanes: map[webhook.ID]*lane{},
		stale: map[*lane]struct{}{}, due: map[*lane]struct{}{}, alarm: never,
	}
}

// SetCapacity says how much all workers together can hold, and how many attempts fit in a task.
func (s *Scheduler) SetCapacity(capacity Load, taskSize int) {
	s.capacity, s.taskSize = capacity, taskSize
}

// SetPaused holds back rate-limited endpoints, whose attempts would pile up in a paused queue and then go at once.
func (s *Scheduler) SetPaused(paused bool) { s.paused = paused }

func (s *Scheduler) lane(endpoint webhook.ID) *lane {
	l := s.lanes[endpoint]
	if l == nil {
		l = &lane{key: endpoint, nextDue: never, window: firstWindow, lines: map[string]int64{}}
		s.lanes[endpoint], s.stale[l] = l, struct{}{}
	}
	return l
}

// Wake notes that an endpoint has work.
func (s *Scheduler) Wake(w webhook.Wake, now time.Time) {
	l := s.lane(w.Endpoint)
	if e := l.endpoint; e != nil && (w.Version > e.Version || e.Deleted) {
		s.stale[l] = struct{}{}
	}
	// Commits land out of order, so the new delivery may lie behind the cursor.
	if from := (Position{DueAt: w.DueAt}); from.Compare(l.cursor) < 0 {
		l.cursor, l.rewound = from, true
	}
	l.nextDue = min(l.nextDue, w.DueAt)
	s.file(l, now)
}

// file puts l among the due lanes, or sets the alarm for it.
func (s *Scheduler) file(l *lane, now time.Time) {
	if l.nextDue <= now.UnixMilli() {
		s.due[l] = struct{}{}
		return
	}
	delete(s.due, l)
	s.alarm = min(s.alarm, l.nextDue)
}

// Stale returns the endpoints whose settings must be given to Load before the next Asks.
func (s *Scheduler) Stale() (endpoints []webhook.ID) {
	for l := range s.stale {
		endpoints = append(endpoints, l.key)
	}
	return endpoints
}

// Load takes the endpoints that Stale named, and returns those that are deleted or gone.
func (s *Scheduler) Load(loaded []webhook.EndpointHealth) (deleted []webhook.ID) {
	for _, e := range loaded {
		l := s.lane(e.Endpoint.Key)
		if l.adopt(e) {
			s.markUnsaved(l)
		}
		delete(s.stale, l)
		if e.Endpoint.Deleted {
			deleted = append(deleted, l.key)
		}
	}
	for l := range s.stale {
		l.endpoint = &webhook.Endpoint{Key: l.key, Deleted: true}
		deleted = append(deleted, l.key)
	}
	clear(s.stale)
	return deleted
}

func (s *Scheduler) setWait(l *lane, wait wire.Wait) {
	if l.health.WaitingFor != wait {
		l.health.WaitingFor = wait
		s.markUnsaved(l)
	}
}

func (s *Scheduler) markUnsaved(l *lane) {
	if !l.unsaved {
		l.unsaved, s.unsaved = true, append(s.unsaved, l)
	}
}

// Unsaved returns up to limit endpoints whose health has changed, the longest unsaved first.
func (s *Scheduler) Unsaved(limit int) (changed []webhook.EndpointHealth) {
	count := min(limit, len(s.unsaved))
	for _, l := range s.unsaved[:count] {
		l.unsaved = false
		changed = append(changed, webhook.EndpointHealth{Endpoint: l.endpoint, Health: l.health})
	}
	s.unsaved = s.unsaved[count:]
	return changed
}

// Forget drops the lanes and tenants that have been idle since it was last called.
func (s *Scheduler) Forget(now time.Time) {
	for key, l := range s.lanes {
		_, stale := s.stale[l]
		if !stale && l.idle(now) {
			delete(s.lanes, key)
			delete(s.due, l)
		}
		l.used = false
	}
	for id, t := range s.tenants {
		if t.load.Attempts == 0 {
			delete(s.tenants, id)
		}
	}
}

// ring moves the lanes whose time has come to due.
func (s *Scheduler) ring(now time.Time) {
	if now.UnixMilli() < s.alarm {
		return
	}
	s.alarm = never
	for _, l := range s.lanes {
		s.file(l, now)
	}
}
