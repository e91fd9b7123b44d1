package schedule

import (
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	firstWindow  = 4
	maxFromWakes = 64
	// A rate limit's bucket holds this many seconds of it, so no second has 10% more than its share.
	burstSeconds = 0.05
	// An endpoint that refuses connections fails so fast that its backlog could take all the CPU.
	unreachableAfter = 10 * time.Second
	unreachableRate  = 10.0
)

// endpointQueue is one endpoint's state.
type endpointQueue struct {
	key      webhook.ID
	endpoint *webhook.Endpoint // nil until loaded
	health   webhook.Health
	unsaved  bool

	// Every delivery up to cursor is in flight or finished.
	cursor protocol.Position
	// rewound says that the cursor has gone back, so a fetch may meet deliveries that are in flight.
	rewound    bool
	nextDue    int64 // no delivery after the cursor is due before this
	nextWeight int
	heapIndex  int // in the scheduler's upcoming, while it is there
	// fromWakes is all that is due, while wakes have named all of it. Then no fetch is needed, and dueAfterWakes is the next nextDue.
	fromWakes     []protocol.Candidate
	dueAfterWakes int64

	groups map[string]*orderingGroup // those with an attempt in flight

	load Load
	// chained counts the attempts in load that have no slot of their own: all but one of each chain.
	chained int
	quick   bool // its last attempt
	// window is how many attempts at once it has shown that it answers. Zero means that it is timing out.
	window int
	served int
	used   bool

	throttle         throttle
	tokens           float64
	refilled         time.Time
	probeAt          time.Time
	unreachableSince time.Time
}

// adopt takes newly read settings, and reports whether that changed the queue's health.
func (q *endpointQueue) adopt(e webhook.EndpointHealth, now time.Time) bool {
	switch {
	case q.endpoint == nil:
		q.health = e.Health
	case q.endpoint.Settings.URL != e.Endpoint.Settings.URL:
		q.throttle = throttle{}
		fallthrough
	case q.endpoint.Version != e.Endpoint.Version: // an edit may be the cure, so it gets a try at once
		q.probeNow()
	}
	q.endpoint = e.Endpoint
	q.throttle.hold(e.HeldUntil, now)
	if since := q.health.FailingSince; since.IsZero() || since.After(e.Endpoint.SwitchedOnAt) {
		return false
	}
	q.health.Failures, q.health.FailingSince = 0, time.Time{}
	return true
}

func (q *endpointQueue) probeNow() { q.probeAt, q.unreachableSince = time.Time{}, time.Time{} }

// noteWake takes the deliveries that a wake names, before the wake moves nextDue.
func (q *endpointQueue) noteWake(deliveries []protocol.Candidate, now time.Time) {
	switch {
	case len(deliveries) == 0 || len(q.fromWakes) > maxFromWakes:
		q.fromWakes = nil
	case q.fromWakes != nil:
		q.fromWakes = append(q.fromWakes, deliveries...)
	case q.nextDue > now.UnixMilli():
		q.fromWakes, q.dueAfterWakes = slices.Clone(deliveries), q.nextDue
	}
}

// room returns how many more attempts the endpoint's own settings allow. If none, it says why, and
// until when; a zero time means until an attempt finishes or the settings change.
func (q *endpointQueue) room(now time.Time) (room int, wait wire.Wait, until time.Time) {
	room = q.endpoint.MaxConcurrency() - (q.load.Attempts - q.chained)
	on := q.endpoint.Active() // while it is off only tests go, and its owner wants each at once
	if on && q.throttle.active(now) {
		if now.Before(q.throttle.heldUntil) {
			return 0, wire.WaitThrottled, q.throttle.heldUntil
		}
		if q.load.Attempts > q.throttle.successes {
			return 0, wire.WaitThrottled, time.Time{}
		}
		room = min(room, 1+q.throttle.successes-q.load.Attempts)
	}
	if on && q.circuitOpen() {
		if q.load.Attempts > 0 {
			return 0, wire.WaitCircuit, time.Time{}
		}
		if now.Before(q.probeAt) {
			return 0, wire.WaitCircuit, q.probeAt
		}
		room = 1
	}
	if room <= 0 {
		return 0, wire.WaitConcurrency, time.Time{}
	}
	rate, burst := q.rate(now)
	if rate == 0 {
		return room, "", time.Time{}
	}
	q.tokens, q.refilled = q.tokensAt(now, rate, burst), now
	// Waiting for half a bucket sends fewer, larger tasks.
	if wanted := max(1, burst/2); q.tokens < wanted {
		if wait = wire.WaitRateLimit; q.throttle.active(now) && rate == q.throttle.pace {
			wait = wire.WaitThrottled
		}
		return 0, wait, now.Add(time.Duration((wanted-q.tokens)/rate*float64(time.Second)) + time.Microsecond) // never now, through rounding
	}
	return min(room, int(q.tokens)), "", time.Time{}
}

func (q *endpointQueue) circuitOpen() bool {
	breaker := q.endpoint.Settings.CircuitBreaker
	return breaker != nil && q.health.Failures >= breaker.Failures
}

// rate returns attempts a second, or zero for no limit, and the size of the bucket.
func (q *endpointQueue) rate(now time.Time) (rate, burst float64) {
	rate = webhook.ValueOr(q.endpoint.Settings.RateLimit, 0)
	if q.throttle.active(now) && q.endpoint.Active() && (rate == 0 || q.throttle.pace < rate) {
		rate = q.throttle.pace
	}
	if !q.unreachableSince.IsZero() && now.Sub(q.unreachableSince) > unreachableAfter && (rate == 0 || rate > 10*unreachableRate) {
		return unreachableRate, unreachableRate
	}
	// The fraction above one token keeps a late timer from lowering the rate.
	return rate, max(1+min(rate*burstSeconds, 0.5), rate*burstSeconds)
}

func (q *endpointQueue) tokensAt(now time.Time, rate, burst float64) float64 {
	return min(burst, q.tokens+now.Sub(q.refilled).Seconds()*rate)
}

func (q *endpointQueue) spend(attempt protocol.AttemptID, now time.Time) {
	if rate, _ := q.rate(now); rate > 0 {
		q.tokens -= q.throttle.cost(attempt, now)
	}
}

func (q *endpointQueue) observe(attempt protocol.Completion, now time.Time) {
	code := attempt.ErrorCode
	q.quick = (code == "" || code == wire.HTTPStatus) && attempt.DurationMs < quickAnswerMs
	if attempt.FailedAt != 0 { // a recovery from failingSince on must find the first failure's row
		q.health.Observe(false, time.UnixMilli(attempt.FailedAt))
	} else {
		q.health.Observe(code == "", now)
	}
	q.throttle.observe(attempt, now)
	if q.circuitOpen() {
		q.probeAt = now.Add(time.Duration(q.endpoint.Settings.CircuitBreaker.ProbeEveryMs) * time.Millisecond)
	}
	switch code {
	case "", wire.HTTPStatus:
		q.unreachableSince = time.Time{}
		// Only a window that is in use grows, so an endpoint that stops answering has earned little.
		if q.load.Attempts*2 >= q.window {
			q.window = min(q.window+2, q.endpoint.MaxConcurrency())
		}
	case wire.Timeout:
		q.window /= 2
	case wire.Network, wire.DNS, wire.TLS:
		if q.unreachableSince.IsZero() {
			q.unreachableSince = now
		}
	}
}

// idle reports whether forgetting q would lose nothing that matters.
func (q *endpointQueue) idle(now time.Time) bool {
	if q.used || q.unsaved || q.load.Attempts > 0 || now.Before(q.probeAt) || q.throttle.active(now) {
		return false
	}
	rate, burst := q.rate(now)
	resting := !q.endpoint.Active() || q.nextDue > now.Add(2*Horizon).UnixMilli()
	return resting && (rate == 0 || q.tokensAt(now, rate, burst) == burst)
}
