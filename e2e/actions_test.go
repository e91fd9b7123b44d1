package e2e

import (
	"fmt"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

const longWait = `"retryDelaysMs":[600000,600000]`

func TestWhatEachStatusAllows(t *testing.T) {
	tn, s := begin(t), failingSink(t, 500)
	endpoint := tn.endpoint(s.URL, longWait)
	do := func(action, id string) answer { return tn.call("POST", "/webhooks/deliveries/"+id+"/"+action, "") }

	id := tn.send()
	tn.attempted(id, 1)
	do("replay", id).refuses(409, "retrying")
	require.Equal(t, wire.Cancelled, decode[wire.Delivery](do("cancel", id).is(200)).Status)
	do("cancel", id).refuses(409, "cancelled")
	do("retry", id).refuses(409, "replay")

	tn.patch(endpoint.ID, oneAttempt)
	dead := decode[wire.Delivery](do("replay", id).is(202)).ID
	tn.ends(dead, wire.DeadLetter)
	do("cancel", dead).refuses(409, "dead_letter")

	// However long the schedule has become, a dead letter's retry is one attempt.
	tn.patch(endpoint.ID, longWait)
	do("retry", dead).is(202)
	require.Equal(t, wire.DeadLetter, tn.attempted(dead, 2).Status)
	s.status.Store(204)
	do("retry", dead).is(202)
	require.Equal(t, wire.Succeeded, tn.attempted(dead, 3).Status)
	do("retry", dead).refuses(409, "succeeded")
	do("cancel", dead).refuses(409, "succeeded")
	do("replay", dead).is(202)
	do("retry", "not-an-id").refuses(404, "not-an-id")
}

func TestADeadLetterReplayedTwiceIsTwoNewWebhooks(t *testing.T) {
	tn, s := begin(t), newSink(t, failFirst(1))
	tn.endpoint(s.URL, oneAttempt)
	dead := tn.ends(tn.send(`"id":"order-1"`, `"labels":{"store":"north"}`), wire.DeadLetter)
	for range 2 {
		replay := tn.ends(must(tn.Replay(t.Context(), dead.ID))(t).ID, wire.Succeeded)
		require.Equal(t, dead.ID, *replay.ReplayOf)
		require.Equal(t, dead.Labels, replay.Labels)
		require.Equal(t, []string{replay.ID}, idsOf(tn.log(wire.DeliveryQuery{EventID: replay.EventID})))
		require.Equal(t, "order.paid", must(tn.Event(t.Context(), replay.EventID))(t).Type)
	}
	ids := map[string]bool{}
	for _, h := range s.got() {
		ids[h.deliveryID()], ids[h.field("id").Str] = true, true
	}
	require.Len(t, ids, 6)
	dead = tn.delivery(dead.ID)
	require.Equal(t, wire.DeadLetter, dead.Status)
	require.False(t, dead.ReplayedAt.IsZero())
}

func TestAnAttemptInFlightOutlivesACancel(t *testing.T) {
	for status, want := range map[int64]wire.Status{200: wire.Succeeded, 500: wire.Cancelled} {
		t.Run(string(want), func(t *testing.T) {
			tn, s := begin(t), heldSink(t)
			s.status.Store(status)
			tn.endpoint(s.URL, `"retryDelaysMs":[0]`, `"timeoutMs":60000`)
			id := tn.send()
			s.await(1)
			require.Nil(t, tn.delivery(id).WaitingFor)
			must(tn.Cancel(t.Context(), id))(t)
			s.open()
			d := tn.attempted(id, 1)
			require.Equal(t, want, d.Status)
			require.True(t, d.NextAttemptAt.IsZero())
		})
	}
}

func TestTheLogsFiltersAndPages(t *testing.T) {
	tn, other := begin(t), shared.tenant(t)
	good, bad := tn.endpoint(newSink(t).URL), tn.endpoint(failingSink(t, 500).URL, oneAttempt, `"events":["order.*"]`)
	other.endpoint(failingSink(t, 500).URL, oneAttempt)
	label := "run:" + tn.Tenant
	other.ends(other.send(`"labels":{"run":"`+tn.Tenant+`"}`), wire.DeadLetter)
	tn.flood(30, func(i int, e *wire.NewEvent) {
		e.ID, e.Labels = fmt.Sprint("e", i), map[string]string{"store": fmt.Sprint("s:", i%3), "half": fmt.Sprint(i % 2), "run": tn.Tenant}
		if i >= 10 {
			e.Type = "Invoice.Sent"
		}
	})
	tn.drained(good.ID)
	tn.drained(bad.ID)
	everything := tn.log(wire.DeliveryQuery{})
	require.True(t, slices.IsSortedFunc(everything, func(a, b wire.Delivery) int { return b.CreatedAt.Std().Compare(a.CreatedAt.Std()) }))
	newest, oldest := everything[0].CreatedAt, everything[39].CreatedAt

	for query, want := range map[string]int{
		"":                                     40,
		"status=dead_letter":                   10,
		"status=SUCCEEDED":                     30,
		"status=pending":                       0,
		"event=invoice.sent":                   20,
		"event=order.paid&status=succeeded":    10,
		"endpointId=" + bad.ID:                 10,
		"endpointId=unknown":                   0,
		"eventId=e3":                           2,
		"eventId=e3&endpointId=" + good.ID:     1,
		"errorCode=HTTP_STATUS":                10,
		"errorCode=timeout":                    0,
		"label=store:s:0":                      14,
		"label=store:s:0&label=half:0":         7,
		"label=store:s:0&status=dead_letter":   4,
		"label=" + url.QueryEscape("a:' OR 1"): 0,
		"since=" + oldest.String() + "&until=" + newest.String():           40,
		"since=" + wire.Time(newest.Std().Add(time.Millisecond)).String():  0,
		"until=" + wire.Time(oldest.Std().Add(-time.Millisecond)).String(): 0,
	} {
		require.Len(t, decode[wire.Page[wire.Delivery]](tn.call("GET", "/webhooks/deliveries?limit=200&"+query, "").is(200)).Data, want, query)
	}

	page := decode[wire.Page[wire.Delivery]](tn.call("GET", "/webhooks/endpoints/"+good.ID+"/deliveries", "").is(200))
	require.Len(t, page.Data, 20)
	page = decode[wire.Page[wire.Delivery]](tn.call("GET", "/webhooks/endpoints/"+good.ID+"/deliveries?limit=10&cursor="+*page.NextCursor, "").is(200))
	require.Len(t, page.Data, 10)
	require.Nil(t, page.NextCursor)
	require.Equal(t, idsOf(everything), idsOf(all(t, tn.Deliveries(t.Context(), wire.DeliveryQuery{Limit: 7}))))

	admin := tn.as(stack.AdminKey, "*")
	require.Len(t, admin.log(wire.DeliveryQuery{Labels: []string{label}, Status: wire.DeadLetter}), 11)
	require.Len(t, admin.log(wire.DeliveryQuery{EndpointID: bad.ID}), 10)
	require.Len(t, admin.log(wire.DeliveryQuery{EventID: "e29", Labels: []string{label}}), 1)

	for query, field := range map[string]string{
		"limit=0": "limit", "limit=201": "limit", "limit=ten": "limit", "cursor=x": "cursor", "status=failed": "status", "state=x": "state",
		"label=north": "label", "since=2027-01-01": "since", "since=2027-01-02T00:00:00Z&until=2027-01-01T00:00:00Z": "until", "event=a%00": "event",
	} {
		tn.call("GET", "/webhooks/deliveries?"+query, "").refuses(400, field)
	}
}

func TestBulkReplayDoesNotDoubleWhenAskedTwice(t *testing.T) {
	const total = 1200
	tn, s := begin(t), failingSink(t, 500)
	endpoint := tn.endpoint(s.URL, oneAttempt)
	tn.flood(total+5, func(i int, e *wire.NewEvent) {
		if i >= total {
			e.Type = "other"
		}
	})
	tn.drained(endpoint.ID)
	request := wire.Selection{EndpointID: endpoint.ID, Event: "order.paid", ErrorCode: wire.HTTPStatus}
	dry := request
	dry.DryRun = true
	require.Equal(t, total, tn.finish(tn.ReplayAll(t.Context(), dry)).Count)
	require.Len(t, s.got(), total+5)

	s.status.Store(200)
	first, second := must(tn.ReplayAll(t.Context(), request))(t), must(tn.ReplayAll(t.Context(), request))(t)
	require.Equal(t, total, first.Count)
	first, second = tn.finish(first, nil), tn.finish(second, nil)
	require.Equal(t, wire.JobCompleted, first.Status)
	require.Equal(t, total, first.Done+second.Done)
	tn.drained(endpoint.ID)
	require.Len(t, s.got(), 2*total+5)
	require.Equal(t, 5, must(tn.ReplayAll(t.Context(), wire.Selection{DryRun: true}))(t).Count)
}

func TestBackfill(t *testing.T) {
	tn, s := begin(t), newSink(t)
	start := wire.Time(time.Now().Add(-time.Minute))
	tn.publish("order.paid", `{"total":101}`)
	tn.publish("order.paid", `{"total":5}`)
	tn.publish("invoice.sent", `{"total":500}`)
	must(tn.TestEndpoint(t.Context(), tn.endpoint(newSink(t).URL, `"events":["none"]`).ID))(t)
	endpoint := tn.endpoint(s.URL, `"events":["order.*","webhook.test"]`, `"filter":"!has(data.total) || data.total > 100"`)
	must(tn.Replay(t.Context(), tn.ends(tn.send(), wire.Succeeded).ID))(t)
	tn.drained(endpoint.ID)
	must(tn.ToggleEndpoint(t.Context(), endpoint.ID))(t)
	require.Empty(t, tn.publish("order.paid", `{"total":102}`, `"id":"while-off"`).Deliveries)
	must(tn.ToggleEndpoint(t.Context(), endpoint.ID))(t)

	tn.call("POST", "/webhooks/endpoints/"+endpoint.ID+"/backfill", "{}").refuses(400, "since")
	require.Zero(t, tn.finish(tn.Backfill(t.Context(), endpoint.ID, wire.Backfill{Since: start, Until: start})).Done)
	first, second := must(tn.Backfill(t.Context(), endpoint.ID, wire.Backfill{Since: start}))(t), must(tn.Backfill(t.Context(), endpoint.ID, wire.Backfill{Since: start}))(t)
	first = tn.finish(first, nil)
	require.Equal(t, []int{2, 2, 0}, []int{first.Count, first.Done, tn.finish(second, nil).Done})
	tn.drained(endpoint.ID)
	var totals []int64
	for _, h := range s.got() {
		totals = append(totals, h.field("data.total").Int())
	}
	require.ElementsMatch(t, []int64{120, 120, 101, 102}, totals)
	require.Empty(t, tn.publish("order.paid", `{"total":102}`, `"id":"while-off"`).Deliveries, "a repeat still gets the first answer")
}

func TestAJobSurvivesAKillAndCanBeStopped(t *testing.T) {
	t.Parallel()
	const total = 3000
	d := deploy(t, nil)
	tn := d.tenant(t)
	tn.flood(total)
	since := wire.Backfill{Since: wire.Time(time.Now().Add(-time.Hour))}
	// The endpoints are off, so their deliveries stay to be counted. A tenant's jobs run one after the other.
	kept, stopped := tn.endpoint("http://127.0.0.1:1", `"isActive":false`), tn.endpoint("http://127.0.0.1:1", `"isActive":false`)
	job, unwanted := must(tn.Backfill(t.Context(), kept.ID, since))(t), must(tn.Backfill(t.Context(), stopped.ID, since))(t)
	unwanted = must(tn.StopJob(t.Context(), unwanted.ID))(t)
	require.Equal(t, wire.JobStopped, unwanted.Status)
	eventually(t, "some progress", func() bool { return must(tn.Job(t.Context(), job.ID))(t).Done > 0 })
	d.Kill()
	require.NoError(t, d.Start())
	require.Equal(t, total, tn.finish(job, nil).Done)
	require.Equal(t, total, tn.state(kept.ID).Backlog)
	require.Equal(t, unwanted.Done, tn.state(stopped.ID).Backlog)
}

func TestDeletingAnEndpointDuringPublishesLeavesNothingUnfinished(t *testing.T) {
	tn := begin(t)
	endpoint := tn.endpoint(failingSink(t, 500).URL, longWait)
	tn.attempted(tn.send(), 1)
	var publishers sync.WaitGroup
	for range 8 {
		publishers.Go(func() {
			for more := true; more; {
				accepted, err := tn.Publish(t.Context(), wire.NewEvent{Type: "a", Data: []byte("1")})
				more = assert.NoError(t, err) && len(accepted.Deliveries) > 0
			}
		})
	}
	eventually(t, "a backlog", func() bool { return tn.state(endpoint.ID).Backlog > 20 })
	tn.call("DELETE", "/webhooks/endpoints/"+endpoint.ID, "").is(204)
	publishers.Wait()
	eventually(t, "all to be cancelled", func() bool {
		return !slices.ContainsFunc(tn.log(wire.DeliveryQuery{EndpointID: endpoint.ID}), func(d wire.Delivery) bool { return d.Status != wire.Cancelled })
	})
	tn.call("GET", "/webhooks/endpoints/"+endpoint.ID, "").refuses(404, endpoint.ID)
	tn.call("POST", "/webhooks/deliveries/"+tn.log(wire.DeliveryQuery{})[0].ID+"/replay", "").refuses(409, "deleted")
}
