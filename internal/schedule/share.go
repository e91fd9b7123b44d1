package schedule

import (
	"cmp"
	"maps"
	"slices"
)

const (
	// WorkerBytes is how much of large bodies one worker holds at once.
	WorkerBytes = 64 << 20
	// TaskBytes is how much of them one task loads. An ordering group's chain stays within it too.
	TaskBytes = 4 << 20
	// Smaller bodies are bounded by their number alone, so that large ones never hold them up.
	smallBody = 16 << 10
	// maxRound bounds one query, and what a newcomer can find ahead of it in the queue.
	maxRound = 1000
	// The parts of a limit that sharedRoom keeps free, and the part of all large bodies that a window may hold.
	keptPart, keptPartOfWidened, windowBytesPart = 16, 64, 8
)

// Load is an amount of work in flight.
type Load struct{ Attempts, Bytes int }

// LoadOf is the load of one attempt with a body of about weight bytes.
func LoadOf(weight int) Load {
	if weight <= smallBody {
		return Load{Attempts: 1}
	}
	return Load{Attempts: 1, Bytes: weight}
}

// Plus adds two loads.
func (l Load) Plus(other Load) Load { return Load{l.Attempts + other.Attempts, l.Bytes + other.Bytes} }

// Minus subtracts other from l.
func (l Load) Minus(other Load) Load { return Load{l.Attempts - other.Attempts, l.Bytes - other.Bytes} }

// less returns l without that part of it, such as 16 for a sixteenth.
func (l Load) less(part int) Load { return l.Minus(Load{l.Attempts / part, l.Bytes / part}) }

func (l Load) half() Load { return Load{max(1, l.Attempts/2), l.Bytes / 2} }

// room returns how many attempts, each a load of one, fit between l and limit.
func (l Load) room(limit, one Load) int {
	room := limit.Attempts - l.Attempts
	if one.Bytes > 0 {
		room = min(room, (limit.Bytes-l.Bytes)/one.Bytes)
	}
	return max(room, 0)
}

type tenant struct {
	load   Load
	served int
}

func (s *Scheduler) tenant(id string) *tenant {
	t := s.tenants[id]
	if t == nil {
		t = new(tenant)
		s.tenants[id] = t
	}
	return t
}

// sharedRoom returns how many more attempts of a weight q may add to what is in flight. There are two limits: the
// workers' capacity, and half of that for one tenant. Each limit has three zones:
//   - Its first half is open to every endpoint.
//   - Beyond that, an endpoint must stay within its window. An endpoint that hangs never widens its window.
//   - Its last sixteenth is kept for endpoints that have nothing in flight and are not timing out. Of a tenant's
//     limit, an endpoint that has widened its window must leave only a sixty-fourth.
func (s *Scheduler) sharedRoom(q *endpointQueue, weight int) int {
	t, one := s.tenant(q.endpoint.Tenant), LoadOf(weight)
	whole, half := s.capacity, s.capacity.half()
	upTo := func(ofAll, ofTenant Load) int { return min(s.total.room(ofAll, one), t.load.room(ofTenant, one)) }
	reserve := keptPart
	if q.window > firstWindow {
		reserve = keptPartOfWidened
	}
	window := q.load.room(Load{max(q.window, 1), whole.Bytes / windowBytesPart}, one)
	room := max(upTo(whole.less(2), half.less(2)), min(upTo(whole.less(keptPart), half.less(reserve)), window))
	if q.load.Attempts == 0 && q.window > 0 {
		room = max(room, min(upTo(whole, half), 1))
	}
	return room
}

func (s *Scheduler) fits(q *endpointQueue, weight int) bool { return s.sharedRoom(q, weight) > 0 }

// share divides the free capacity evenly among tenants, and each one's part among its endpoints.
// Where there is too little to go round, whoever holds least and has waited longest comes first.
func (s *Scheduler) share(ready map[*tenant][]*Fetch) (fetches []*Fetch) {
	tenants := slices.SortedFunc(maps.Keys(ready), func(a, b *tenant) int {
		return cmp.Or(a.load.Attempts-b.load.Attempts, a.served-b.served)
	})
	free := min(s.capacity.Attempts-s.total.Attempts, maxRound)
	for i, t := range tenants {
		if free <= 0 {
			break
		}
		wanting := ready[t]
		slices.SortFunc(wanting, func(a, b *Fetch) int {
			return cmp.Or(a.queue.load.Attempts-b.queue.load.Attempts, a.queue.served-b.queue.served)
		})
		part := min(max(1, free/(len(tenants)-i)), s.capacity.half().Attempts-t.load.Attempts)
		for j, fetch := range wanting[:min(len(wanting), part)] {
			fetch.room = min(fetch.room, max(1, part/(len(wanting)-j)))
			part, free = part-fetch.room, free-fetch.room
			// One row more than there is room for tells when the queue is next due.
			fetch.Limit = fetch.room + 1
			if q := fetch.queue; q.rewound {
				fetch.Limit += q.load.Attempts
			}
			fetches = append(fetches, fetch)
		}
	}
	return fetches
}
