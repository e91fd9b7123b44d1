package e2e

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

func numbersOf(hits []hit) (numbers []int64) {
	for _, h := range hits {
		numbers = append(numbers, h.field("data").Int())
	}
	return numbers
}

func TestRecoveringTooEarlyAndAgainKeepsTheOrder(t *testing.T) {
	tn, s := begin(t), failingSink(t, 500)
	endpoint := tn.endpoint(s.URL, oneAttempt, `"ordered":true`)
	tn.flood(3)
	tn.drained(endpoint.ID)
	tn.patch(endpoint.ID, longWait)
	tn.finish(tn.Recover(t.Context(), endpoint.ID, wire.Recovery{}))
	log := tn.log(wire.DeliveryQuery{})
	tn.attempted(log[2].ID, 2)
	tn.patch(endpoint.ID, `"retryDelaysMs":[3600000]`)
	must(tn.Retry(t.Context(), log[2].ID))(t)
	tn.ends(log[2].ID, wire.DeadLetter)
	tn.attempted(log[1].ID, 2)

	s.status.Store(200)
	tn.finish(tn.Recover(t.Context(), endpoint.ID, wire.Recovery{}))
	tn.drained(endpoint.ID)
	require.Equal(t, []int64{0, 1, 2, 0, 0, 1, 0, 1, 2}, numbersOf(s.got()))
}

func TestRecoveringDuringAnAttemptKeepsTheOrder(t *testing.T) {
	tn, gate := begin(t), make(chan struct{})
	s := newSink(t, func(w http.ResponseWriter, h hit) {
		if h.number == 6 {
			<-gate
		}
		if h.number <= 6 {
			w.WriteHeader(500)
		} else {
			time.Sleep(50 * time.Millisecond)
		}
	})
	endpoint := tn.endpoint(s.URL, oneAttempt, `"ordered":true`, longTimeout)
	tn.flood(5)
	tn.drained(endpoint.ID)
	tn.patch(endpoint.ID, `"retryDelaysMs":[0]`)
	tn.publish("a", "5")
	tn.publish("a", "6")
	s.await(6)
	tn.finish(tn.Recover(t.Context(), endpoint.ID, wire.Recovery{}))
	close(gate)
	tn.drained(endpoint.ID)
	require.Equal(t, []int64{0, 1, 2, 3, 4, 5, 6}, numbersOf(s.got()[6:]))
}

func TestRecoveringDuringALastAttemptGivesItsScheduleBack(t *testing.T) {
	tn, gate := begin(t), make(chan struct{})
	s := newSink(t, func(w http.ResponseWriter, h hit) {
		if h.number == 2 {
			<-gate
		}
		failFirst(3)(w, h)
	})
	endpoint := tn.endpoint(s.URL, `"retryDelaysMs":[0]`, longTimeout)
	id := tn.send()
	s.await(2)
	tn.finish(tn.Recover(t.Context(), endpoint.ID, wire.Recovery{}))
	close(gate)
	require.Equal(t, 4, tn.ends(id, wire.Succeeded).Attempt)
}

func TestAutoRecoverGivesUpOnAnEventThatAlwaysFails(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"FAILING_AFTER": "100ms"})
	for _, name := range []string{"mailingcore", "fire"} {
		tn := d.tenant(t)
		var refused atomic.Int64
		s := newSink(t, func(w http.ResponseWriter, h hit) {
			if h.field("data").Str == "bad" {
				refused.Add(1)
				w.WriteHeader(400)
			}
		})
		endpoint := tn.endpoint(s.URL, profile(name), oneAttempt, `"autoRecover":true`)
		notices := newSink(t)
		tn.endpoint(notices.URL, wantsOutages)
		tn.publish("a", `"bad"`)
		for outage := range 3 {
			notices.await(2*outage + 1)
			tn.publish("a", `"good"`)
			notices.await(2*outage + 2)
		}
		// A tenant's jobs run in turn, so the last recovery has run when this one has.
		other := tn.endpoint(failingSink(t, 500).URL, oneAttempt, `"events":["b"]`)
		tn.publish("b", `"good"`)
		tn.drained(other.ID)
		tn.finish(tn.Recover(t.Context(), other.ID, wire.Recovery{}))
		tn.drained(endpoint.ID)
		require.EqualValues(t, 3, refused.Load(), name)
	}
}

func TestAutoRecoverReachesBackPastALateSuccess(t *testing.T) {
	t.Parallel()
	tn, gate := deploy(t, stack.Settings{"FAILING_AFTER": "500ms"}).tenant(t), make(chan struct{})
	s := newSink(t, func(w http.ResponseWriter, h hit) {
		switch h.number {
		case 2:
			<-gate
		case 3, 4:
			w.WriteHeader(503)
		}
	})
	tn.endpoint(s.URL, oneAttempt, `"autoRecover":true`, longTimeout)
	notices := newSink(t)
	tn.endpoint(notices.URL, wantsOutages)
	tn.ends(tn.send(), wire.Succeeded)
	slow := tn.send()
	s.await(2)
	early := tn.ends(tn.send(), wire.DeadLetter).ID
	close(gate)
	tn.ends(slow, wire.Succeeded)
	time.Sleep(2 * time.Millisecond)
	tn.ends(tn.send(), wire.DeadLetter)
	since := notices.await(1)[0].field("data.failingSince").Time()
	require.True(t, since.After(tn.delivery(early).DeliveredAt.Std()), "the success put the outage's start later")
	tn.send()
	eventually(t, "the first failure's recovery", func() bool { return tn.delivery(early).Status == wire.Succeeded })
}
