package schedule

import (
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	firstWindow = 4
	// A rate limit's bucket holds this many seconds of it, so no second has 10% more than its share.
	burstSeconds = 0.05
	// An endpoint that refuses connections fails so fast that its backlog could take all the CPU.
	unreachableAfter = 10 * time.Second
	unreachableRate  = 10.0
	// When an endpoint answers within quickAnswerMs, a slot spends longer being refilled than in use. So
	// it is given up to maxChain deliveries, to send one after the other.
	quickAnswerMs = 25
	maxChain      = 8
)

// lane is one endpoint's state.
type lane struct {
	key      webhook.ID
	endpoint *webhook.Endpoint // nil until loaded
	health   webhook.Health
	unsaved  bool

	// Every delivery up to cursor is in flight or finished.
	cursor Position
	// rewound says that deliveries in flight may lie after the cursor.
	rewound    bool
	nextDue    int64 // no delivery after the cursor is due before this
	nextWeight int

	// lines has each ordering key that is in flight, with the due time of a delivery that waits for it, or never.
	lines map[string]int64

	load Load
	// chained counts the attempts in load that have no slot of their own: all but one of each chain.
	chained int
	quick   bool // its last attempt
	// window is how many attempts at once it has shown that it answers. Zero means that it is timing out.
	window int
	served int
	used   bool

	tokens           float64
	refilled         time.Time
	probeAt          time.Time
	unreachableSince time.Time
}

// adopt takes newly read settings, and reports whether that changed the lane's health.
func (l *lane) adopt(e webhook.EndpointHealth) bool {
	if l.endpoint == nil {
		l.health = e.Health
	}
	// An edit may be the cure, so it gets a try at once.
	l.endpoint, l.probeAt, l.unreachableSince = e.Endpoint, time.Time{}, time.Time{}
	if since := l.health.FailingSince; since.IsZero() || since.After(e.Endpoint.SwitchedOnAt) {
		return false
	}
	l.health.Failures, l.health.FailingSince = 0, time.Time{}
	return true
}

// room returns how many more attempts the endpoint's own settings allow. If none, it says why, and
// until when; a zero time means until an attempt finishes or the settings change.
func (l *lane) room(now time.Time) (room int, wait wire.Wait, until time.Time) {
	room = l.endpoint.MaxConcurrency() - (l.load.Attempts - l.chained)
	if l.circuitOpen() {
		if l.load.Attempts > 0 {
			return 0, wire.WaitCircuit, time.Time{}
		}
		if now.Before(l.probeAt) {
			return 0, wire.WaitCircuit, l.probeAt
		}
		room = 1
	}
	if room <= 0 {
		return 0, wire.WaitConcurrency, time.Time{}
	}
	rate, burst := l.rate(now)
	if rate == 0 {
		return room, "", time.Time{}
	}
	l.tokens, l.refilled = l.tokensAt(now, rate, burst), now
	// Waiting for half a bucket sends fewer, larger tasks.
	if wanted := max(1, burst/2); l.tokens < wanted {
		return 0, wire.WaitRateLimit, now.Add(time.Duration((wanted - l.tokens) / rate * float64(time.Second)))
	}
	return min(room, int(l.tokens)), "", time.Time{}
}

// chainLength is how many deliveries each free slot may be given. Whatever must be decided attempt by attempt rules out a chain.
func (l *lane) chainLength() int {
	if settings := l.endpoint.Settings; !l.quick || settings.RateLimit != nil || settings.CircuitBreaker != nil {
		return 1
	}
	return maxChain
}

// chain spreads flights evenly over slots.
func (l *lane) chain(flights []*Flight, slots int) {
	for ; len(flights) > slots; slots-- {
		length := (len(flights) + slots - 1) / slots
		chain := &Chain{left: length}
		for _, f := range flights[:length] {
			f.Chain = chain
		}
		l.chained, flights = l.chained+length-1, flights[length:]
	}
}

// contests reports whether c's line is in flight, and notes that c waits for it. The rows make only
// one of a line due, but a cancelled one may still be in flight, and a dead letter may be retried.
func (l *lane) contests(c Candidate) bool {
	waiting, busy := l.lines[c.Line]
	if busy {
		l.lines[c.Line] = min(waiting, c.DueAt)
	}
	return busy
}

func (l *lane) circuitOpen() bool {
	breaker := l.endpoint.Settings.CircuitBreaker
	return breaker != nil && l.health.Failures >= breaker.Failures
}

// rate returns attempts a second, or zero for no limit, and the size of the bucket.
func (l *lane) rate(now time.Time) (rate, burst float64) {
	rate = webhook.ValueOr(l.endpoint.Settings.RateLimit, 0)
	if !l.unreachableSince.IsZero() && now.Sub(l.unreachableSince) > unreachableAfter && (rate == 0 || rate > 10*unreachableRate) {
		return unreachableRate, unreachableRate
	}
	// The fraction above one token keeps a late timer from lowering the rate.
	return rate, max(1+min(rate*burstSeconds, 0.5), rate*burstSeconds)
}

func (l *lane) tokensAt(now time.Time, rate, burst float64) float64 {
	return min(burst, l.tokens+now.Sub(l.refilled).Seconds()*rate)
}

func (l *lane) spend(now time.Time) {
	if rate, _ := l.rate(now); rate > 0 {
		l.tokens--
	}
}

func (l *lane) observe(attempt webhook.Finished, now time.Time) {
	code := attempt.ErrorCode
	l.quick = (code == "" || code == wire.HTTPStatus) && attempt.DurationMs < quickAnswerMs
	l.health.Observe(code == "", now)
	if l.circuitOpen() {
		l.probeAt = now.Add(time.Duration(l.endpoint.Settings.CircuitBreaker.ProbeEveryMs) * time.Millisecond)
	}
	switch code {
	case "", wire.HTTPStatus:
		l.unreachableSince = time.Time{}
		// Only a window that is in use grows, so an endpoint that stops answering has earned little.
		if l.load.Attempts*2 >= l.window {
			l.window = min(l.window+2, l.endpoint.MaxConcurrency())
		}
	case wire.Timeout:
		l.window /= 2
	case wire.Network, wire.DNS, wire.TLS:
		if l.unreachableSince.IsZero() {
			l.unreachableSince = now
		}
	}
}

// idle reports whether forgetting l would lose nothing that matters.
func (l *lane) idle(now time.Time) bool {
	if l.used || l.unsaved || l.load.Attempts > 0 || now.Before(l.probeAt) {
		return false
	}
	rate, burst := l.rate(now)
	resting := !l.endpoint.Active() || l.nextDue == never
	return resting && (rate == 0 || l.tokensAt(now, rate, burst) == burst)
}
