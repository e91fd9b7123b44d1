package schedule

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

func drawSettings(t *rapid.T) wire.EndpointSettings {
	s := wire.EndpointSettings{
		MaxConcurrency: rapid.Ptr(rapid.IntRange(1, 30), true).Draw(t, "maxConcurrency"),
		RateLimit:      rapid.Ptr(rapid.Float64Range(0.5, 500), true).Draw(t, "rateLimit"),
	}
	if failures := rapid.IntRange(-3, 3).Draw(t, "failures"); failures > 0 {
		s.CircuitBreaker = &wire.CircuitBreaker{Failures: failures, ProbeEveryMs: 300}
	}
	return s
}

// Whatever happens, no limit is passed, nothing goes early or twice, and everything goes in the end.
func TestAnyHistoryKeepsTheLimitsAndDrains(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, rapid.IntRange(1, 80).Draw(t, "concurrency"))
		for range rapid.IntRange(1, 6).Draw(t, "endpoints") {
			w.endpoint(rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "tenant"), drawSettings(t))
		}
		keys := w.keys()
		anyEndpoint := func() webhook.ID { return keys[rapid.IntRange(0, len(keys)-1).Draw(t, "endpoint")] }
		edit := func(key webhook.ID, settings wire.EndpointSettings) {
			edited := *w.endpoints[key]
			edited.Version, edited.Settings = edited.Version+1, settings
			w.endpoints[key] = &edited
		}
		t.Repeat(map[string]func(*rapid.T){
			"publish": func(t *rapid.T) {
				dueIn := time.Duration(rapid.IntRange(-50, 500).Draw(t, "dueIn")) * time.Millisecond // the past is a commit that landed late
				weight := rapid.SampledFrom([]int{100, 100, 1 << 20, 4 << 20}).Draw(t, "weight")
				wake := w.store(anyEndpoint(), rapid.IntRange(1, 25).Draw(t, "count"), dueIn, weight, rapid.SampledFrom([]string{"", "", "x", "y"}).Draw(t, "orderingKey"))
				if rapid.Bool().Draw(t, "notification arrives") {
					w.Wake(wake, w.now)
				}
			},
			"finish": func(t *rapid.T) {
				for range min(len(w.flying), rapid.IntRange(1, 10).Draw(t, "count")) {
					w.end(w.flying[rapid.IntRange(0, len(w.flying)-1).Draw(t, "attempt")],
						rapid.SampledFrom([]wire.ErrorCode{"", "", wire.HTTPStatus, wire.Timeout, wire.Network}).Draw(t, "outcome"))
				}
			},
			"edit without notification": func(t *rapid.T) {
				settings := drawSettings(t)
				settings.IsActive = new(rapid.Bool().Draw(t, "isActive"))
				edit(anyEndpoint(), settings)
			},
			"lose some tasks": func(t *rapid.T) {
				w.flying = w.flying[:rapid.IntRange(0, len(w.flying)).Draw(t, "kept")]
				var claimed []protocol.InFlight
				for _, f := range w.flying {
					claimed = append(claimed, protocol.InFlight{AttemptID: f.AttemptID, Tenant: f.Tenant, Endpoint: f.Endpoint, Weight: f.Weight, OrderingGroup: f.OrderingGroup}) // all that a claim says
				}
				w.Reset(claimed, w.now)
			},
			"wait": func(t *rapid.T) {
				w.now = w.now.Add(time.Duration(rapid.IntRange(1, 4000).Draw(t, "ms")) * time.Millisecond)
			},
			"sweep":  func(*rapid.T) { w.sweep() },
			"forget": func(*rapid.T) { w.Unsaved(); w.Forget(w.now) },
			"":       func(*rapid.T) { w.release() },
		})

		// From here there is one sweep, and then only the scheduler's own nextDue.
		for _, key := range keys {
			settings := w.endpoints[key].Settings
			settings.IsActive = nil
			edit(key, settings)
		}
		w.sweep()
		for w.release(); len(w.flying) > 0 || !w.wakeAt.IsZero(); w.release() {
			if len(w.flying) > 0 {
				w.end(w.flying[0], "")
			} else {
				w.now = w.wakeAt.Add(time.Millisecond)
			}
		}
		for _, rows := range w.rows {
			require.Empty(t, rows)
		}
		require.Empty(t, w.turns)
		require.Zero(t, w.total)
	})
}

func TestAQuickEndpointsOrderingGroupGoesAsOneChainOfWhatIsDue(t *testing.T) {
	w := newWorld(t, 1000)
	endpoint := w.endpoint("a", wire.EndpointSettings{})
	w.Wake(w.store(endpoint, 5, 0, 100, "x"), w.now)
	w.store(endpoint, 1, time.Hour, 100, "x")
	w.store(endpoint, 1, 0, 100, "x")
	w.release()
	require.Zero(t, w.flying[0].spare, "it is not yet known to be quick")
	w.end(w.flying[0], "")

	w.release()
	head := w.flying[0]
	require.Empty(t, GroupRequests(w.flying, head.Delivery.Time()), "a new delivery does not wait for a round trip")
	requests := GroupRequests(w.flying, head.Delivery.Time().Add(time.Second))
	require.Len(t, requests, 1)
	requests[0].Found = w.turns[head.OrderingGroup]
	w.flying = w.ChainGroups(w.flying, requests, w.now)
	require.Len(t, w.flying, 4)
	for i, attempt := range slices.Clone(w.flying) {
		require.Equal(t, []any{w.turns[head.OrderingGroup][0].AttemptID, head.Chain}, []any{attempt.AttemptID, attempt.Chain})
		w.end(attempt, "")
		w.release()
		require.Len(t, w.flying, 3-i, "nothing of the group goes beside its chain")
	}
	require.Zero(t, w.total)
	require.Zero(t, w.queues[endpoint].chained)
	require.Empty(t, w.queues[endpoint].groups)
}

func TestAChainOfLargeBodiesFitsInOneTask(t *testing.T) {
	w := newWorld(t, 1000)
	w.Wake(w.store(w.endpoint("a", wire.EndpointSettings{}), 20, 0, 1<<20, "x"), w.now)
	w.release()
	w.end(w.flying[0], "")
	w.release()
	requests := GroupRequests(w.flying, w.flying[0].Delivery.Time().Add(time.Second))
	requests[0].Found = w.turns[w.flying[0].OrderingGroup]
	require.Len(t, w.ChainGroups(w.flying, requests, w.now), 4)
}

func TestEndpointsThatWaitForLongCostANewTermNothing(t *testing.T) {
	w := newWorld(t, 100)
	for range 50 {
		w.Wake(w.store(w.endpoint("waiting", wire.EndpointSettings{}), 1, time.Hour, 100, ""), w.now)
	}
	busy := w.endpoint("busy", wire.EndpointSettings{})
	w.publish(busy, 1)
	w.release()
	w.flying = nil
	w.Reset(nil, w.now)
	require.Len(t, w.due, 1)
	w.release()
	require.Len(t, w.sent[busy], 2)

	w.Forget(w.now)
	require.Len(t, w.queues, 1, "the sweep brings the others back before they are due")
}

func TestAStaleCompletionLeavesANewerTaskAlone(t *testing.T) {
	w := newWorld(t, 100)
	w.publish(w.endpoint("a", wire.EndpointSettings{}), 1)
	w.release()
	attempt, older := w.flying[0], webhook.NewID()
	attempt.Task = webhook.NewID()
	w.Complete(protocol.Completion{AttemptID: attempt.AttemptID, Task: older, Requeued: true}, w.now)
	w.Complete(protocol.Completion{AttemptID: attempt.AttemptID, Task: older}, w.now)
	w.sweep()
	w.release()
	require.Len(t, w.sent[attempt.Endpoint], 1)

	w.flying = nil
	w.Complete(protocol.Completion{AttemptID: attempt.AttemptID, Task: attempt.Task, Requeued: true}, w.now)
	w.release()
	require.Len(t, w.sent[attempt.Endpoint], 2)
}

// runFor answers every attempt at once, with timers that fire a little late.
func (w *world) runFor(d time.Duration, endpoint webhook.ID, code wire.ErrorCode) {
	for end := w.now.Add(d); w.now.Before(end); {
		w.release()
		if len(w.flying) > 0 || w.wakeAt.IsZero() {
			w.endAll(endpoint, code)
			w.now = w.now.Add(time.Millisecond)
		} else {
			w.now = w.wakeAt.Add(700 * time.Microsecond)
		}
	}
}

func TestARateLimitIsKeptWithinATenth(t *testing.T) {
	for _, rate := range []float64{1, 10, 25, 100, 1000} {
		w := newWorld(t, 2000)
		key := w.endpoint("a", wire.EndpointSettings{RateLimit: &rate})
		w.publish(key, int(12*rate))
		w.runFor(10*time.Second, key, "")
		sent := w.sent[key]
		require.InEpsilon(t, 10*rate, len(sent), 0.1)
		if most := int(max(1.1*rate, rate+1)); len(sent) > most {
			for i := range sent[most:] {
				require.GreaterOrEqual(t, sent[i+most].Sub(sent[i]), time.Second, "at %v a second", rate)
			}
		}
	}
}

func TestHangingEndpointsLeaveRoom(t *testing.T) {
	for _, c := range []struct{ tenants, endpointsEach int }{{1, 50}, {1, 150}, {4, 20}, {30, 1}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, 400)
			w.hang(c.tenants, c.endpointsEach/5+1)
			for _, tenant := range []string{"quiet", "noisy-0"} {
				healthy := w.endpoint(tenant, wire.EndpointSettings{})
				w.publish(healthy, 50)
				for w.release(); len(w.rows[healthy]) > 0; w.release() {
					require.NotEmpty(t, w.flyingTo(healthy), "%s waits for a hanging endpoint", tenant)
					w.endAll(healthy, "")
				}
			}
		})
	}
}

func TestAWindowOpensWithAnswersAndClosesWithTimeouts(t *testing.T) {
	w := newWorld(t, 400)
	w.hang(2, 1) // the half that is for anyone is taken
	key := w.endpoint("quiet", wire.EndpointSettings{MaxConcurrency: new(60)})
	w.publish(key, 1000)
	var inFlight []int
	for _, code := range []wire.ErrorCode{"", "", "", "", "", "", "", wire.Timeout, wire.Timeout} {
		w.release()
		inFlight = append(inFlight, len(w.flyingTo(key)))
		w.endAll(key, code)
	}
	require.Equal(t, []int{firstWindow, 60, 1}, []int{inFlight[0], inFlight[7], inFlight[8]})
	require.True(t, slices.IsSorted(inFlight[:8]), inFlight)
}

func TestAGrownWindowLeavesItsTenantAFewSlots(t *testing.T) {
	w := newWorld(t, 2000)
	busy := w.endpoint("a", wire.EndpointSettings{MaxConcurrency: new(1000), CircuitBreaker: &wire.CircuitBreaker{Failures: 1}}) // so no chains
	w.publish(busy, 3000)
	for range 3 {
		w.release()
		w.endAll(busy, "")
	}
	w.publish(busy, 1000)
	w.release()
	require.Len(t, w.flying, 985)
	sibling := w.endpoint("a", wire.EndpointSettings{})
	w.publish(sibling, 1)
	w.release()
	require.Len(t, w.flyingTo(sibling), 1)
}

func TestScarceSlotsGoRoundTheTenants(t *testing.T) {
	w := newWorld(t, 4)
	for range 20 {
		w.publish(w.endpoint("many endpoints", wire.EndpointSettings{}), 100)
	}
	for i := range 7 {
		w.publish(w.endpoint(fmt.Sprint(i), wire.EndpointSettings{}), 100)
	}
	served := map[string]int{}
	for range 160 {
		w.release()
		served[w.flying[0].Tenant]++
		w.end(w.flying[0], "")
	}
	require.Len(t, served, 8)
	for tenant, count := range served {
		require.InDelta(t, 20, count, 2, tenant)
	}
}

func TestAnUnreachableEndpointIsTriedSlowlyUntilItAnswers(t *testing.T) {
	w := newWorld(t, 2000)
	key := w.endpoint("a", wire.EndpointSettings{})
	w.publish(key, 1)
	w.runFor(unreachableAfter+time.Second, key, wire.Network)
	w.publish(key, 1000)
	w.runFor(5*time.Second, key, wire.Network)
	require.InDelta(t, 6*unreachableRate, len(w.sent[key]), unreachableRate)
	w.runFor(time.Second, key, "")
	require.Empty(t, w.rows[key])
}
