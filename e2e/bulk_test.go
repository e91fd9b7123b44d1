package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/wire"
)

func TestBulkCallsTakeTheLogsFilters(t *testing.T) {
	tn, s := begin(t), failingSink(t, 500)
	endpoint := tn.endpoint(s.URL, longWait)
	tn.flood(1200, func(i int, e *wire.NewEvent) {
		e.ID, e.Labels = fmt.Sprint("e", i), map[string]string{"third": fmt.Sprint(i % 3)}
	})
	attempted := func(attempts, want int) {
		eventually(t, "the attempts", func() bool {
			return len(slices.DeleteFunc(tn.log(wire.DeliveryQuery{}), func(d wire.Delivery) bool { return d.Attempt != attempts })) == want
		})
	}
	attempted(1, 1200)
	bulk := func(action, selection string) int {
		return tn.finish(decode[wire.Job](tn.call("POST", "/webhooks/deliveries/"+action, selection).is(202)), nil).Count
	}

	require.Equal(t, 400, bulk("cancel", `{"label":["third:0"],"dryRun":true}`))
	require.Equal(t, 1200, tn.state(endpoint.ID).Backlog)
	require.Equal(t, 400, bulk("cancel", `{"label":["third:0"]}`))
	require.Zero(t, bulk("cancel", `{"label":["third:0"]}`))
	require.Equal(t, 800, bulk("retry", `{"status":"retrying","errorCode":"HTTP_STATUS","event":"Order.Paid"}`))
	attempted(2, 800)

	s.status.Store(200)
	require.Equal(t, 1, bulk("retry", `{"eventId":"e1"}`))
	tn.ends(tn.log(wire.DeliveryQuery{EventID: "e1"})[0].ID, wire.Succeeded)
	require.Zero(t, bulk("replay", `{}`), "without a status, only dead letters")
	require.Zero(t, bulk("retry", `{"status":"succeeded"}`))
	require.Equal(t, 1, bulk("replay", `{"status":"succeeded"}`))
	require.Equal(t, 400, bulk("replay", `{"status":"cancelled"}`))
	require.Zero(t, bulk("replay", `{"status":"cancelled"}`))

	for selection, field := range map[string]string{`{"status":"failed"}`: "status", `{"label":["third"]}`: "label", `{"label":"a:b"}`: "label", `{"state":"x"}`: "state"} {
		tn.call("POST", "/webhooks/deliveries/cancel", selection).refuses(400, field)
	}
	tn.call("POST", "/webhooks/deliveries/cancel", `{"endpointId":"unknown"}`).refuses(404, "unknown")
	tn.withScopes(wire.ScopeRead).call("POST", "/webhooks/deliveries/cancel", "").is(403)
}

func TestAConfirmedJobActsOnWhatWasCountedEvenAfterARestart(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	tn, s := d.tenant(t), failingSink(t, 500)
	endpoint, console := tn.endpoint(s.URL, oneAttempt), signIn(tn)
	tn.flood(2)
	tn.drained(endpoint.ID)
	tn.patch(endpoint.ID, longWait)
	waiting := tn.attempted(tn.send(), 1).ID
	question := console.post("/console/deliveries/replay?tenant="+tn.Tenant, nil).is(303).header.Get("Location")
	require.Contains(t, console.get(question).body, "Replay 2 deliveries?")

	// One that is older than the question dies after it, and so do 40 new ones.
	tn.patch(endpoint.ID, oneAttempt)
	must(tn.Retry(t.Context(), waiting))(t)
	tn.flood(40)
	tn.drained(endpoint.ID)
	d.Kill()
	require.NoError(t, d.Start())
	s.status.Store(200)
	for range 2 {
		console.post(strings.Replace(question, "?", "/confirm?", 1), nil).is(303)
	}
	eventually(t, "the job", func() bool { return strings.Contains(console.get(question).body, "Completed") })
	require.Contains(t, console.get(question).body, "2 of 2 deliveries")
	require.Len(t, tn.log(wire.DeliveryQuery{}), 45)
	require.Len(t, tn.log(wire.DeliveryQuery{Unresolved: true}), 41)
}

func TestADeletedEndpointsDeadLettersNeedNobody(t *testing.T) {
	tn := begin(t)
	endpoint := tn.endpoint(failingSink(t, 500).URL, oneAttempt)
	id := tn.ends(tn.send(), wire.DeadLetter).ID
	require.NoError(t, tn.DeleteEndpoint(t.Context(), endpoint.ID))
	require.True(t, tn.until(id, "its dismissal", func(d wire.Delivery) bool { return d.Resolution != nil }).EndpointDeleted)
	require.Empty(t, tn.log(wire.DeliveryQuery{Unresolved: true}))
	for _, path := range []string{"/console/deliveries", "/console/deliveries/" + id} {
		page := signIn(tn).get(path + "?tenant=" + tn.Tenant).is(200).body
		require.NotContains(t, page, "/console/endpoints/"+endpoint.ID)
		require.NotContains(t, page, "/replay")
	}
}

func TestSuccessesAreListedAmongBacklogs(t *testing.T) {
	tn := begin(t)
	var endpoints []string
	for i := range 5 {
		endpoints = append(endpoints, tn.endpoint(newSink(t).URL, fmt.Sprintf(`"events":["t%d"]`, i)).ID)
	}
	tn.flood(300, func(i int, e *wire.NewEvent) {
		if e.Type = fmt.Sprint("t", i*i%5); i%3 > 0 || i > 250 {
			e.DeliverAt = wire.Time(time.Now().Add(time.Hour))
		}
	})
	var want []wire.Delivery
	eventually(t, "the successes", func() bool {
		want = slices.DeleteFunc(tn.log(wire.DeliveryQuery{}), func(d wire.Delivery) bool { return d.Status != wire.Succeeded })
		return len(want) == 84
	})
	for _, limit := range []int{1, 2, 7, 200} {
		query := wire.DeliveryQuery{Limit: limit, Status: wire.Succeeded}
		require.Equal(t, idsOf(want), idsOf(all(t, tn.Deliveries(t.Context(), query))))
		ofOne := idsOf(slices.DeleteFunc(slices.Clone(want), func(d wire.Delivery) bool { return d.Event != "t4" }))
		query.Event = "t4"
		require.Equal(t, ofOne, idsOf(all(t, tn.Deliveries(t.Context(), query))))
		query.Event, query.EndpointID = "", endpoints[4]
		require.Equal(t, ofOne, idsOf(all(t, tn.Deliveries(t.Context(), query))))
	}
}
