package schedule

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/wire"
)

// limiter reports whether a receiver takes a request.
type limiter func(now time.Time) bool

func bucket(rate, size float64) limiter {
	tokens, last := size, time.Time{}
	return func(now time.Time) bool {
		if tokens, last = min(size, tokens+now.Sub(last).Seconds()*rate), now; tokens < 1 {
			return false
		}
		tokens--
		return true
	}
}

// window counts the requests of the last second, or with fixed, of this second of the clock.
func window(limit int, fixed bool) limiter {
	var taken []time.Time
	return func(now time.Time) bool {
		from := now.Add(-time.Second)
		if fixed {
			from = now.Truncate(time.Second)
		}
		if taken = slices.DeleteFunc(taken, func(at time.Time) bool { return at.Before(from) }); len(taken) >= limit {
			return false
		}
		taken = append(taken, now)
		return true
	}
}

// throttled sends events under the default profile's waits, until all have arrived or are dead.
func throttled(t *testing.T, events int, takes limiter, latency, phase time.Duration) (took time.Duration, requests, dead int) {
	type reply struct {
		at    time.Time
		taken bool
	}
	w := newWorld(t, 2000)
	w.now = w.now.Add(phase)
	endpoint, started, replies := w.endpoint("acme", wire.EndpointSettings{}), w.now, map[*Released]reply{}
	for w.publish(endpoint, events); len(w.rows[endpoint]) > 0; w.now = w.now.Add(5 * time.Millisecond) {
		w.release()
		for _, f := range w.flyingTo(endpoint) {
			switch r, sent := replies[f]; {
			case !sent:
				replies[f] = reply{w.now.Add(latency), takes(w.now)}
			case w.now.Before(r.at):
			case r.taken:
				w.complete(f, protocol.Completion{DurationMs: latency.Milliseconds()})
			default:
				w.complete(f, protocol.Completion{ErrorCode: wire.HTTPStatus, HoldMs: 1000, DurationMs: latency.Milliseconds()})
				if f.Attempts == 4 {
					dead++
					continue
				}
				retry := protocol.Candidate{Delivery: f.Delivery, Attempts: f.Attempts + 1, DueAt: w.now.Add(10 * time.Second << f.Attempts).UnixMilli()}
				w.show(endpoint, retry)
				w.Wake(protocol.Wake{Endpoint: endpoint, DueAt: retry.DueAt}, w.now)
			}
		}
	}
	return w.now.Sub(started), len(replies), dead
}

func TestABurstGetsThroughEachKindOfLimiter(t *testing.T) {
	for name, limiter := range map[string]func() limiter{
		"fixed window": func() limiter { return window(10, true) }, "sliding window": func() limiter { return window(10, false) },
		"no burst": func() limiter { return bucket(10, 1) }, "bucket of 5": func() limiter { return bucket(10, 5) },
		"bucket of 10": func() limiter { return bucket(10, 10) }, "bucket of 20": func() limiter { return bucket(10, 20) },
	} {
		for _, latency := range []time.Duration{0, 30 * time.Millisecond, 200 * time.Millisecond} {
			for _, phase := range []time.Duration{0, 300 * time.Millisecond, 700 * time.Millisecond} {
				took, requests, dead := throttled(t, 200, limiter(), latency, phase)
				assert.True(t, took < 38*time.Second && requests < 350 && dead == 0, "%s, %v, %v: %v, %d requests, %d dead", name, latency, phase, took, requests, dead)
			}
		}
	}
}

func TestSlowerAndFasterLimitsAreFound(t *testing.T) {
	for _, c := range []struct{ rate, events int }{{1, 10}, {1, 200}, {3, 300}, {100, 5000}} {
		took, _, dead := throttled(t, c.events, bucket(float64(c.rate), float64(c.rate)), 10*time.Millisecond, 0)
		assert.Zero(t, dead, c)
		assert.Less(t, took.Seconds(), float64(2*c.events/c.rate+30), c)
	}
}

func TestRefusalsThatHaveNothingToDoWithThePaceDoNotStopAnEndpoint(t *testing.T) {
	count := 0
	took, _, dead := throttled(t, 400, func(time.Time) bool { count++; return count%6 != 0 }, 0, 0)
	require.Zero(t, dead)
	require.Less(t, took, 15*time.Minute)
}

func TestAHoldEndsWithOneRequestAtATimeAndThenMore(t *testing.T) {
	w := newWorld(t, 2000)
	endpoint := w.endpoint("acme", wire.EndpointSettings{})
	w.publish(endpoint, 1)
	w.release()
	w.complete(w.flying[0], protocol.Completion{ErrorCode: wire.HTTPStatus, HoldMs: 60_000})
	w.publish(endpoint, 5000)
	for _, want := range []int{0, 1, 1} {
		w.now = w.now.Add(31 * time.Second)
		w.release()
		require.Len(t, w.flying, want)
	}
	w.runFor(10*time.Second, endpoint, "")
	require.Empty(t, w.rows[endpoint])
}
