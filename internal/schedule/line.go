package schedule

import "time"

// line is an ordering key that has attempts in flight: one, or a chain of them.
type line struct {
	flights int
	// waiting is the due time of a delivery that waits for them, or never.
	waiting int64
}

func (l *lane) enterLine(key string) {
	if key == "" {
		return
	}
	if l.lines[key] == nil {
		l.lines[key] = &line{waiting: never}
	}
	l.lines[key].flights++
}

// leaveLine returns the due time of a delivery that may now go, or never.
func (l *lane) leaveLine(key string) (dueAt int64) {
	busy := l.lines[key]
	if busy == nil {
		return never
	}
	if busy.flights--; busy.flights > 0 {
		return never
	}
	delete(l.lines, key)
	return busy.waiting
}

// contests reports whether c's line is in flight, and notes that c waits for it. The rows make only
// one of a line due, but a cancelled one may still be in flight, and a dead letter may be retried.
func (l *lane) contests(c Candidate) bool {
	busy := l.lines[c.Line]
	if busy != nil {
		busy.waiting = min(busy.waiting, c.DueAt)
	}
	return busy != nil
}

// Followers is a request for the first Limit deliveries that wait in line behind a flight, to share its slot.
type Followers struct {
	Limit  int
	Answer []Candidate
}

// invite spreads room over the ordered flights that have a slot to themselves.
func invite(flights []*Flight, room, chainLength int) {
	for _, f := range flights {
		if limit := min(chainLength-1, room/len(flights)); limit > 0 && f.Line != "" && f.Chain == nil {
			f.Followers = &Followers{Limit: limit}
		}
	}
}

// Follow takes flights from Admit whose Followers are answered, and returns them with a chain behind each.
func (s *Scheduler) Follow(admitted []*Flight, now time.Time) (released []*Flight) {
	for _, first := range admitted {
		released = append(released, first)
		if first.Followers == nil {
			continue
		}
		l := s.lanes[first.Endpoint]
		for _, c := range first.Followers.Answer {
			if c.DueAt > now.UnixMilli() || !s.fits(l, c.Weight) {
				break
			}
			if first.Chain == nil {
				first.Chain = &Chain{left: 1}
			}
			next := &Flight{Ticket: c.Ticket, Tenant: first.Tenant, Endpoint: l.key, Weight: c.Weight, Line: first.Line, Chain: first.Chain}
			s.takeOff(next)
			first.Chain.left++
			l.chained, released = l.chained+1, append(released, next)
		}
	}
	return released
}
