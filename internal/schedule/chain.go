package schedule

import (
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const (
	// When an endpoint answers within quickAnswerMs, a slot spends longer being refilled than in use. So
	// it is given up to maxChain deliveries, to send one after the other.
	quickAnswerMs = 25
	maxChain      = 8
	// An ordering group has no other slot to keep it going during a refill, so its chains are longer.
	maxOrderedChain = 32
	// A group whose first delivery is older than behindAfter probably has more waiting, which is worth a round trip.
	behindAfter = 25 * time.Millisecond
)

// Chain is shared by attempts that go one after the other in one slot, which is free when all are complete.
type Chain struct{ left int }

// chainLength is how many deliveries each free slot may be given. Whatever must be decided attempt by attempt rules out a chain.
func (q *endpointQueue) chainLength(now time.Time) int {
	if settings := q.endpoint.Settings; !q.quick || settings.RateLimit != nil || settings.CircuitBreaker != nil || q.throttle.active(now) {
		return 1
	}
	return maxChain
}

// chain spreads attempts evenly over their fetch's slots. If each has a slot to itself, the room that is left is shared
// out as their spare, for ChainGroups to fill.
func (s *Scheduler) chain(attempts []*Released, fetch *Fetch, now time.Time) {
	q := fetch.queue
	if len(attempts) <= fetch.slots && q.chainLength(now) > 1 {
		for _, attempt := range attempts {
			attempt.spare = min(fetch.room/len(attempts), maxOrderedChain, s.taskSize) - 1
		}
	}
	for slots := fetch.slots; len(attempts) > slots; slots-- {
		length := (len(attempts) + slots - 1) / slots
		q.link(attempts[:length])
		attempts = attempts[length:]
	}
}

func (q *endpointQueue) link(attempts []*Released) {
	chain := &Chain{left: len(attempts)}
	for _, attempt := range attempts {
		attempt.Chain = chain
	}
	q.chained += len(attempts) - 1
}

// GroupRequests asks for the ordering groups that ChainGroups could send more of.
func GroupRequests(released []*Released, now time.Time) (requests []*protocol.GroupRequest) {
	for _, attempt := range released {
		if attempt.OrderingGroup != "" && attempt.spare > 0 && now.Sub(attempt.Delivery.Time()).Abs() > behindAfter {
			requests = append(requests, &protocol.GroupRequest{Head: attempt.Delivery, Limit: 1 + attempt.spare})
		}
	}
	return requests
}

// ChainGroups takes answered requests, and returns released with each group's next deliveries chained behind its first.
func (s *Scheduler) ChainGroups(released []*Released, requests []*protocol.GroupRequest, now time.Time) (all []*Released) {
	behind := map[webhook.ID][]protocol.Candidate{}
	for _, request := range requests {
		if len(request.Found) > 0 && request.Found[0].Delivery == request.Head {
			behind[request.Head] = request.Found[1:]
		}
	}
	for _, head := range released {
		q, start, load := s.queues[head.Endpoint], len(all), LoadOf(head.Weight)
		all = append(all, head)
		for _, c := range behind[head.Delivery] {
			if load = load.Plus(LoadOf(c.Weight)); c.DueAt > now.UnixMilli() || load.Bytes > TaskBytes || !s.fits(q, c.Weight) {
				break
			}
			c.OrderingGroup = head.OrderingGroup
			all = append(all, s.admit(q, c))
		}
		if chain := all[start:]; len(chain) > 1 {
			q.link(chain)
		}
	}
	return all
}
