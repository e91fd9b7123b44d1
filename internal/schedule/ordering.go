package schedule

import "github.com/recapito-dev/recapito/internal/protocol"

// orderingGroup is what is in flight of one ordering key: one attempt, or one chain.
type orderingGroup struct {
	inFlight int
	waiting  int64 // the due time of a delivery that waits for those, or never
}

func (q *endpointQueue) joinGroup(name string) {
	if name == "" {
		return
	}
	if q.groups[name] == nil {
		q.groups[name] = &orderingGroup{waiting: never}
	}
	q.groups[name].inFlight++
}

// leaveGroup returns the due time of a delivery that may now go, or never.
func (q *endpointQueue) leaveGroup(name string) (waiting int64) {
	group := q.groups[name]
	if group == nil {
		return never
	}
	if group.inFlight--; group.inFlight > 0 {
		return never
	}
	delete(q.groups, name)
	return group.waiting
}

// waitsForGroup reports whether c's ordering group is in flight, and notes that c waits for it. The rows make only
// one of a group due, but a cancelled one may still be in flight, and a dead letter may be retried.
func (q *endpointQueue) waitsForGroup(c protocol.Candidate) bool {
	group := q.groups[c.OrderingGroup]
	if group != nil {
		group.waiting = min(group.waiting, c.DueAt)
	}
	return group != nil
}
