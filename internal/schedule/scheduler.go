// Package schedule decides which deliveries may go now. Every kind of waiting is the same here: the
// delivery stays a row until its endpoint's lane has room. It does no I/O, and is given the time.
package schedule

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const never = math.MaxInt64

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
	if flight != nil {
		defer s.land(flight, now)
	}
	if f.Skipped {
		if flight != nil {
			s.Wake(webhook.Wake{Endpoint: flight.Endpoint}, now) // the cursor has passed it, and it may be unfinished
		}
		return nil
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
