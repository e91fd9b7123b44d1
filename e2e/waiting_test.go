package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

const longTimeout = `"timeoutMs":60000`

func TestMaxConcurrency(t *testing.T) {
	tn, s := begin(t), heldSink(t, func(http.ResponseWriter, hit) { time.Sleep(5 * time.Millisecond) })
	endpoint := tn.endpoint(s.URL, `"maxConcurrency":7`, oneAttempt, longTimeout)
	tn.flood(200)
	last := tn.send()
	s.await(7)
	require.Zero(t, tn.waits(last, wire.WaitConcurrency).Attempt)
	s.open()
	tn.drained(endpoint.ID)
	require.Equal(t, 7, s.mostAtOnce())
	require.Len(t, s.got(), 201)
}

func TestRateLimit(t *testing.T) {
	tn, s := begin(t), newSink(t)
	endpoint := tn.endpoint(s.URL, `"rateLimit":0.01`, oneAttempt)
	tn.ends(tn.send(), wire.Succeeded)
	tn.flood(59)
	require.Zero(t, tn.waits(tn.send(), wire.WaitRateLimit).Attempt)
	require.Len(t, s.got(), 1)

	raised := time.Now()
	tn.patch(endpoint.ID, `"rateLimit":20`)
	require.GreaterOrEqual(t, s.await(61)[60].at.Sub(raised), 2900*time.Millisecond)
}

// orderChecker fails every third request. It checks that each key's numbers come one at a time, and in order.
func orderChecker(t *testing.T, keys int) (reply func(http.ResponseWriter, hit), number func(int, *wire.NewEvent)) {
	var mu sync.Mutex
	done, busy := map[int]int{}, map[int]bool{}
	reply = func(w http.ResponseWriter, h hit) {
		n := int(h.field("data").Int())
		key, place := n%keys, n/keys
		mu.Lock()
		assert.False(t, busy[key], "two of key %d at once", key)
		assert.Equal(t, done[key], place, "the place in key %d", key)
		busy[key] = true
		mu.Unlock()
		time.Sleep(2 * time.Millisecond)
		mu.Lock()
		defer mu.Unlock()
		if busy[key] = false; h.number%3 == 0 {
			w.WriteHeader(http.StatusInternalServerError)
		} else {
			done[key]++
		}
	}
	return reply, func(i int, e *wire.NewEvent) {
		if i%keys > 0 { // those without a key share one
			e.OrderingKey = fmt.Sprint("key-", i%keys)
		}
	}
}

var manyQuickRetries = `"retryDelaysMs":[` + strings.Repeat("5,", 29) + `5]`

func TestOrderedKeysGoInOrderAndSideBySide(t *testing.T) {
	const keys, each = 5, 20
	tn := begin(t)
	reply, withKey := orderChecker(t, keys)
	s := heldSink(t, reply)
	endpoint := tn.endpoint(s.URL, `"ordered":true`, manyQuickRetries, longTimeout)
	tn.flood(keys*each/2, withKey)
	s.await(keys)
	tn.waits(tn.log(wire.DeliveryQuery{})[0].ID, wire.WaitOrdering)
	s.open()
	// The rest join their lines while those are moving.
	for i := keys * each / 2; i < keys*each; i++ {
		event := wire.NewEvent{Type: "a", Data: fmt.Append(nil, i)}
		withKey(i, &event)
		must(tn.Publish(t.Context(), event))(t)
	}
	tn.drained(endpoint.ID)
	require.Len(t, tn.log(wire.DeliveryQuery{Status: wire.Succeeded}), keys*each)
	require.Equal(t, keys, s.mostAtOnce())
}

func TestADeadLetterOrACancelLetsTheNextInLineGo(t *testing.T) {
	tn, s := begin(t), newSink(t, failFirst(3))
	tn.endpoint(s.URL, `"ordered":true`, `"retryDelaysMs":[600000]`)
	first, second, third, fourth := tn.send(), tn.send(), tn.send(), tn.send()
	tn.attempted(first, 1)
	must(tn.Retry(t.Context(), fourth))(t)
	must(tn.Cancel(t.Context(), third))(t)
	must(tn.Retry(t.Context(), first))(t)
	tn.attempted(second, 1)
	require.Zero(t, tn.waits(fourth, wire.WaitOrdering).Attempt)
	must(tn.Cancel(t.Context(), second))(t)
	tn.ends(fourth, wire.Succeeded)
	var order []string
	for _, h := range s.got() {
		order = append(order, h.deliveryID())
	}
	require.Equal(t, []string{first, first, second, fourth}, order)
}

func TestCircuitBreaker(t *testing.T) {
	tn, s := begin(t), failingSink(t, 500)
	endpoint := tn.endpoint(s.URL, oneAttempt, `"circuitBreaker":{"failures":3,"probeEveryMs":500}`)
	for range 3 {
		tn.ends(tn.send(), wire.DeadLetter)
	}
	tn.flood(200)
	last := tn.send()
	require.Zero(t, tn.waits(last, wire.WaitCircuit).Attempt, "waiting does not spend its only attempt")
	probes := s.await(5)[2:]
	for i := range probes[1:] {
		require.GreaterOrEqual(t, probes[i+1].at.Sub(probes[i].at), 500*time.Millisecond)
	}
	s.status.Store(200)
	tn.ends(last, wire.Succeeded)
	tn.drained(endpoint.ID)
	require.Len(t, s.got(), 204)
}

// Nothing here times out, so a healthy delivery that ends has not waited for a hanging one.
func TestHangingEndpointsLeaveRoomForOthers(t *testing.T) {
	t.Parallel()
	const concurrency = 128
	d := deploy(t, stack.Settings{"CONCURRENCY": fmt.Sprint(concurrency)})
	noisy, quiet, hanging, healthy := d.tenant(t), d.tenant(t), heldSink(t), newSink(t)
	for range 20 {
		noisy.endpoint(hanging.URL, longTimeout, `"events":["order.paid"]`)
	}
	noisy.flood(50)
	hanging.await(concurrency / 4)
	noisy.endpoint(healthy.URL, `"events":["other"]`)
	quiet.endpoint(healthy.URL)
	for range 5 {
		quiet.ends(quiet.send(), wire.Succeeded)
		noisy.ends(noisy.publish("other", "1").Deliveries[0].ID, wire.Succeeded)
	}
	require.LessOrEqual(t, len(hanging.got()), concurrency/2)
}

func TestNotices(t *testing.T) {
	tn, everything, notices := begin(t), newSink(t), failingSink(t, 500)
	gone := tn.endpoint(failingSink(t, 410).URL, profile("standard"), `"events":["order.paid"]`)
	tn.endpoint(everything.URL, `"events":["*","webhook.*"]`)
	watcher := tn.endpoint(notices.URL, oneAttempt, `"events":["webhook.dead_letter","webhook.endpoint_disabled"]`)
	event := tn.publish("order.paid", "1")

	byType := map[string]hit{}
	for _, h := range notices.await(2) {
		byType[h.field("type").Str] = h
	}
	require.JSONEq(t, fmt.Sprintf(`{"tenantId":%q,"deliveryId":%q,"endpointId":%q,"eventId":%q,"event":"order.paid","attempt":1,"statusCode":410,
		"errorCode":"HTTP_STATUS","errorMessage":"the receiver answered 410 Gone"}`, tn.Tenant, event.Deliveries[0].ID, gone.ID, event.ID),
		byType["webhook.dead_letter"].field("data").Raw)
	require.Equal(t, gone.ID, byType["webhook.endpoint_disabled"].field("data.endpointId").Str)
	require.Equal(t, tn.Tenant, byType["webhook.endpoint_disabled"].field("data.tenantId").Str)

	// Notices go in order, so one raised by those two failures would come before this one's.
	tn.drained(watcher.ID)
	marker := must(tn.TestEndpoint(t.Context(), watcher.ID))(t).Deliveries[0].ID
	eventually(t, "the marker's notice", func() bool {
		return slices.ContainsFunc(notices.got(), func(h hit) bool { return h.field("data.deliveryId").Str == marker })
	})
	require.Len(t, tn.log(wire.DeliveryQuery{EndpointID: watcher.ID}), 4)
	require.Len(t, everything.got(), 1)
}

func TestDisableAfter(t *testing.T) {
	t.Parallel()
	tn, notices := deploy(t, stack.Settings{"DISABLE_AFTER": "1s"}).tenant(t), newSink(t)
	const steadyRetries = `"retryDelaysMs":[400,400,400,400,400,400,400,400,400,400,400,400,400,400,400,400,400,400,400,400]`
	hopeless := tn.endpoint(failingSink(t, 500).URL, steadyRetries)
	failedOnce := tn.endpoint(failingSink(t, 500).URL, oneAttempt)
	tn.endpoint(notices.URL, `"events":["webhook.endpoint_disabled"]`)
	id := tn.publish("a", "1").Deliveries[0].ID

	require.Equal(t, hopeless.ID, notices.await(1)[0].field("data.endpointId").Str)
	require.Contains(t, *tn.state(hopeless.ID).DisabledReason, "every attempt has failed")
	tn.waits(id, wire.WaitEndpointOff)
	require.True(t, *tn.state(failedOnce.ID).IsActive)
}

// A quick endpoint's slots are given several deliveries each. When it stalls, none of those may go early or be lost.
func TestMaxConcurrencyHoldsWhenAQuickEndpointStalls(t *testing.T) {
	const total = 600
	tn := begin(t)
	s := newSink(t, func(_ http.ResponseWriter, h hit) {
		if h.number%100 < 3 {
			time.Sleep(400 * time.Millisecond)
		}
	})
	endpoint := tn.endpoint(s.URL, `"maxConcurrency":3`, oneAttempt, longTimeout)
	tn.flood(total)
	tn.drained(endpoint.ID)
	require.Equal(t, 3, s.mostAtOnce())
	require.Len(t, s.got(), total)
}

func TestACancelledAttemptInFlightStillHoldsItsLine(t *testing.T) {
	tn, s := begin(t), heldSink(t)
	tn.endpoint(s.URL, `"ordered":true`, longTimeout)
	first, second := tn.send(), tn.send()
	s.await(1)
	must(tn.Cancel(t.Context(), first))(t)
	otherKey := tn.send(`"orderingKey":"other"`) // it is due after the second, so it comes only once that has been passed over
	require.Equal(t, otherKey, s.await(2)[1].deliveryID())
	require.Len(t, s.got(), 2)
	s.open()
	tn.ends(second, wire.Succeeded)
}

// The edit and the cancel are made while the receiver holds an attempt, with the next ones already claimed behind it.
func TestAQuickEndpointsNextAttemptSeesAChange(t *testing.T) {
	t.Parallel()
	t.Run("one at a time", func(t *testing.T) { changeBehindAnAttempt(t, `"maxConcurrency":1`) })
	t.Run("ordered", func(t *testing.T) { changeBehindAnAttempt(t, `"ordered":true`) })
}

func changeBehindAnAttempt(t *testing.T, settings string) {
	tn, moved := begin(t), newSink(t)
	var endpoint wire.Endpoint
	var ids []string
	ready := make(chan struct{})
	s := newSink(t, func(_ http.ResponseWriter, h hit) {
		<-ready
		var err error
		switch h.number {
		case 5:
			_, err = tn.Cancel(t.Context(), ids[5])
		case 10:
			_, err = tn.EditEndpoint(t.Context(), endpoint.ID, func(in *wire.EndpointInput) error { in.URL = moved.URL; return nil })
		}
		assert.NoError(t, err)
	})
	endpoint = tn.endpoint(s.URL, settings, longTimeout)
	tn.flood(30)
	ids = idsOf(tn.log(wire.DeliveryQuery{}))
	slices.Reverse(ids)
	close(ready)
	tn.drained(endpoint.ID)
	require.Zero(t, tn.ends(ids[5], wire.Cancelled).Attempt)
	require.Equal(t, []int{10, 19}, []int{len(s.got()), len(moved.got())})
}

// With two slots, one of which hangs, whatever was lined up behind that attempt must go through the other.
func TestAnAttemptThatHangsHoldsUpNoOther(t *testing.T) {
	const total = 200
	tn, stuck := begin(t), make(chan struct{})
	s := newSink(t, func(_ http.ResponseWriter, h hit) {
		if h.number == 50 {
			<-stuck
		}
	})
	defer close(stuck)
	tn.endpoint(s.URL, `"maxConcurrency":2`, oneAttempt, longTimeout)
	tn.flood(total)
	s.await(total)
	require.Empty(t, tn.log(wire.DeliveryQuery{Status: wire.DeadLetter}), "nothing waited for the timeout")
	require.Equal(t, 2, s.mostAtOnce())
}

// The tenants' first attempts take all but a few slots, fewer than the largest task needs.
func TestANearlyFullWorkerStillTakesASmallTask(t *testing.T) {
	t.Parallel()
	const concurrency = 64
	d, hanging := deploy(t, stack.Settings{"CONCURRENCY": fmt.Sprint(concurrency)}), heldSink(t)
	for i := range concurrency - 2 {
		tn := d.tenant(t).as(stack.AdminKey, fmt.Sprint("noisy-", i))
		tn.endpoint(hanging.URL, longTimeout, oneAttempt)
		tn.send()
	}
	quiet := d.tenant(t)
	quiet.endpoint(newSink(t).URL)
	quiet.ends(quiet.send(), wire.Succeeded)
	require.Empty(t, quiet.as(stack.AdminKey, "*").log(wire.DeliveryQuery{Status: wire.DeadLetter}), "nothing waited for a timeout")
}

// Each endpoint is given chains while it is quick, and then hangs. What it hands back must free the worker's slots too.
func TestEndpointsThatTurnFromQuickToHangingLeaveRoom(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"CONCURRENCY": "128"})
	noisy := d.tenant(t)
	for i := range 12 {
		s := newSink(t, func(_ http.ResponseWriter, h hit) {
			if h.number > 1 {
				<-h.Context().Done()
			}
		})
		eventType := fmt.Sprint("type", i)
		noisy.endpoint(s.URL, `"maxConcurrency":2,"events":["`+eventType+`"]`, oneAttempt, longTimeout)
		noisy.ends(noisy.publish(eventType, "1").Deliveries[0].ID, wire.Succeeded)
		noisy.flood(20, func(_ int, e *wire.NewEvent) { e.Type = eventType })
		s.await(3)
		time.Sleep(300 * time.Millisecond) // until its chains are requeued
	}
	quiet := d.tenant(t)
	quiet.endpoint(newSink(t).URL)
	quiet.ends(quiet.send(), wire.Succeeded)
	require.Empty(t, noisy.log(wire.DeliveryQuery{Status: wire.DeadLetter}), "nothing waited for a timeout")
}
