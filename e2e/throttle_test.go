package e2e

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/recapito-dev/recapito/wire"
)

// asksToWait answers one request, by its number, with a status and a Retry-After.
func asksToWait(number, status int, retryAfter string) func(http.ResponseWriter, hit) {
	return func(w http.ResponseWriter, h hit) {
		if h.number == number {
			w.Header().Set("Retry-After", retryAfter)
			w.WriteHeader(status)
		}
	}
}

func TestAThrottledReceiverGetsAllOfABurst(t *testing.T) {
	const events, perSecond = 200, 10
	tn, limiter := begin(t), rate.NewLimiter(perSecond, perSecond)
	s := newSink(t, func(w http.ResponseWriter, _ hit) {
		if !limiter.Allow() {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	endpoint := tn.endpoint(s.URL)
	tn.flood(events)
	s.await(events)
	tn.drained(endpoint.ID)
	require.Len(t, tn.log(wire.DeliveryQuery{Status: wire.Succeeded}), events)
	require.Less(t, len(s.got()), 2*events)
}

func TestAHoldKeepsBackNewEventsUntilItEnds(t *testing.T) {
	for _, c := range []struct {
		profile, retryAfter string
		status              int
		hold                time.Duration
	}{{"mailingcore", "2.0", 429, 2 * time.Second}, {"fire", "2", 503, 2 * time.Second}, {"standard", "", 429, time.Second}} {
		t.Run(c.profile, func(t *testing.T) {
			tn, s := begin(t), newSink(t, asksToWait(1, c.status, c.retryAfter))
			tn.endpoint(s.URL, profile(c.profile), oneAttempt)
			tn.ends(tn.send(), wire.DeadLetter)
			require.Equal(t, 1, tn.ends(tn.send(), wire.Succeeded).Attempt)
			require.GreaterOrEqual(t, s.got()[1].at.Sub(s.got()[0].at), c.hold)
		})
	}
}

func TestAHoldOutlastsARestartAndAnEditButNotItsURL(t *testing.T) {
	t.Parallel()
	d, s := deploy(t, nil), newSink(t, asksToWait(1, 429, "3000"))
	tn := d.tenant(t)
	endpoint := tn.endpoint(s.URL, oneAttempt, `"events":["order.paid"]`)
	tn.ends(tn.send(), wire.DeadLetter)
	held := tn.send()
	d.Kill()
	require.NoError(t, d.Start())
	tn.patch(endpoint.ID, `"description":"edited"`)
	tn.endpoint(s.URL+"/neighbour", `"events":["other"]`)
	tn.ends(tn.publish("other", "1").Deliveries[0].ID, wire.Succeeded)
	require.Zero(t, tn.waits(held, wire.WaitThrottled).Attempt)
	tn.patch(endpoint.ID, `"url":"`+s.URL+`/moved"`)
	require.Equal(t, s.URL+"/moved", tn.ends(held, wire.Succeeded).Attempts[0].URL)
}

func TestAQuickEndpointsNextAttemptSeesAHold(t *testing.T) {
	tn, s := begin(t), newSink(t, asksToWait(30, 429, "3000"))
	tn.endpoint(s.URL, `"maxConcurrency":1`)
	tn.flood(60)
	s.await(30)
	eventually(t, "the rest to wait", func() bool {
		return !slices.ContainsFunc(tn.log(wire.DeliveryQuery{Status: wire.Pending}), func(d wire.Delivery) bool { return d.WaitingFor == nil || *d.WaitingFor != wire.WaitThrottled })
	})
	require.Len(t, s.got(), 30)
}

func TestTheLastAnswerOfAnOldURLHoldsNoNewOne(t *testing.T) {
	tn, old := begin(t), heldSink(t, asksToWait(1, 429, "3000"))
	endpoint := tn.endpoint(old.URL, oneAttempt, longTimeout)
	refused := tn.send()
	old.await(1)
	tn.patch(endpoint.ID, `"url":"`+newSink(t).URL+`"`)
	tn.ends(tn.send(), wire.Succeeded)
	old.open()
	tn.ends(refused, wire.DeadLetter)
	tn.patch(endpoint.ID, `"description":"makes the leader read its row"`)
	tn.ends(tn.send(), wire.Succeeded)
}

func TestAHeldEndpointCanBeTestedWhileItIsOff(t *testing.T) {
	tn := begin(t)
	endpoint := tn.endpoint(newSink(t, asksToWait(1, 429, "3000")).URL, oneAttempt)
	tn.ends(tn.send(), wire.DeadLetter)
	tn.patch(endpoint.ID, `"isActive":false`)
	tn.ends(must(tn.TestEndpoint(t.Context(), endpoint.ID))(t).Deliveries[0].ID, wire.Succeeded)
}
