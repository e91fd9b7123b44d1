package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/alecthomas/assert/v2"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/wire"
)

const polled = `"kind":"poll"`

// pollFor waits until a poll gives something.
func (tn *tenant) pollFor(endpoint string, limit int) []wire.Polled {
	tn.t.Helper()
	requests := must(tn.Poll(tn.t.Context(), endpoint, wire.Poll{Max: &limit, WaitMs: 60_000}))(tn.t)
	require.NotEmpty(tn.t, requests)
	return requests
}

func (tn *tenant) pollNow(endpoint string) []string {
	tn.t.Helper()
	return polledIDs(must(tn.Poll(tn.t.Context(), endpoint, wire.Poll{}))(tn.t))
}

func (tn *tenant) ack(endpoint string, ids ...string) wire.Acked {
	tn.t.Helper()
	return must(tn.Ack(tn.t.Context(), endpoint, ids...))(tn.t)
}

func polledIDs(requests []wire.Polled) (ids []string) {
	for _, request := range requests {
		ids = append(ids, request.DeliveryID)
	}
	return ids
}

func hitOf(request wire.Polled) hit {
	h := hit{Request: &http.Request{Header: http.Header{}}, body: request.Body}
	for name, value := range request.Headers {
		h.Header.Set(name, value)
	}
	return h
}

func TestAPolledDeliveryIsSignedAndLoggedAsAnyOther(t *testing.T) {
	for _, name := range profiles {
		t.Run(name, func(t *testing.T) {
			tn := begin(t)
			endpoint := tn.endpoint("", polled, profile(name), longTimeout, `"filter":"event.type != 'unwanted'"`, `"headers":{"X-A":"b"}`)
			require.JSONEq(t, `{"data":[]}`, tn.call("POST", "/webhooks/endpoints/"+endpoint.ID+"/poll", "").is(200).body)
			require.Empty(t, tn.publish("unwanted", "0").Deliveries)
			first, second := tn.publish("a", `{ "text": "è <b> \ud800", "n": 1.10 }`).Deliveries[0].ID, tn.send()
			require.Zero(t, tn.waits(first, wire.WaitPoll).Attempt)
			require.Equal(t, []string{first}, tn.ack(endpoint.ID, first).Ignored, "nobody has polled it")

			request := tn.pollFor(endpoint.ID, 1)[0]
			require.Equal(t, first, request.DeliveryID)
			require.NoError(t, verifies(hitOf(request), endpoint.Secret))
			require.Equal(t, "b", request.Headers["X-A"])
			require.Equal(t, []string{second}, tn.pollNow(endpoint.ID))
			require.Empty(t, tn.pollNow(endpoint.ID))
			for range 2 {
				require.Equal(t, wire.Acked{Acknowledged: []string{first, first}, Ignored: []string{}}, tn.ack(endpoint.ID, first, first))
			}
			d := tn.ends(first, wire.Succeeded)
			require.Len(t, d.Attempts, 1)
			require.Equal(t, request.Body, string(d.Payload))
			eventually(t, "the endpoint's figures", func() bool { return !tn.state(endpoint.ID).LastSuccessAt.IsZero() })
		})
	}
}

func TestADeliveryThatIsNotAcknowledgedIsRetriedAndThenDead(t *testing.T) {
	tn, notices := begin(t), newSink(t)
	endpoint := tn.endpoint("", polled, `"timeoutMs":100`, `"retryDelaysMs":[300]`)
	tn.endpoint(notices.URL, `"events":["webhook.dead_letter"]`)
	id := tn.send()
	for range 2 {
		require.Equal(t, id, tn.pollFor(endpoint.ID, 10)[0].DeliveryID)
	}
	d := tn.ends(id, wire.DeadLetter)
	require.Equal(t, wire.Timeout, *d.ErrorCode)
	require.Len(t, d.Attempts, 2)
	require.GreaterOrEqual(t, d.Attempts[1].StartedAt.Std().Sub(d.Attempts[0].FinishedAt.Std()), 300*time.Millisecond)
	require.Equal(t, id, notices.await(1)[0].field("data.deliveryId").Str)
	require.Equal(t, []string{id}, tn.ack(endpoint.ID, id).Ignored)

	tn.patch(endpoint.ID, longTimeout)
	must(tn.Retry(t.Context(), id))(t)
	tn.ack(endpoint.ID, tn.pollFor(endpoint.ID, 10)[0].DeliveryID)
	require.Equal(t, 3, tn.ends(id, wire.Succeeded).Attempt)
}

func TestPollersShareDeliveriesInOrderAndNoneGetsOneTwice(t *testing.T) {
	const keys, each = 5, 40
	tn := begin(t)
	endpoint := tn.endpoint("", polled, longTimeout, `"ordered":true`)
	ctx, stop := context.WithCancel(t.Context())
	var mu sync.Mutex
	var pollers sync.WaitGroup
	defer pollers.Wait()
	defer stop()
	got := make([][]int, keys)
	for range 8 {
		pollers.Go(func() {
			for ctx.Err() == nil {
				requests, err := tn.Poll(ctx, endpoint.ID, wire.Poll{Max: new(2), WaitMs: 60_000})
				mu.Lock()
				for _, request := range requests {
					n := int(hitOf(request).field("data").Int())
					got[n%keys] = append(got[n%keys], n/keys)
				}
				mu.Unlock()
				_, ackErr := tn.Ack(ctx, endpoint.ID, polledIDs(requests)...)
				assert.True(t, ctx.Err() != nil || err == nil && ackErr == nil, "%v %v", err, ackErr)
			}
		})
	}
	tn.flood(keys*each, func(i int, event *wire.NewEvent) { event.OrderingKey = fmt.Sprint(i % keys) })
	tn.drained(endpoint.ID)
	mu.Lock()
	defer mu.Unlock()
	for _, numbers := range got {
		require.Len(t, numbers, each)
		require.IsIncreasing(t, numbers)
	}
}

func TestWhatHoldsBackAPoll(t *testing.T) {
	tn := begin(t)
	endpoint := tn.endpoint("", polled, longTimeout, `"maxConcurrency":2`, `"ordered":true`)
	cancelled, other, third, behind := tn.send(), tn.send(`"orderingKey":"a"`), tn.send(`"orderingKey":"b"`), tn.send()
	require.Equal(t, []string{cancelled, other}, tn.pollNow(endpoint.ID))
	must(tn.Cancel(t.Context(), cancelled))(t)
	tn.ack(endpoint.ID, other)
	require.Equal(t, []string{third}, tn.pollNow(endpoint.ID))
	tn.ack(endpoint.ID, third)
	require.Empty(t, tn.pollNow(endpoint.ID), "a poller still has the one that was cancelled")
	tn.ack(endpoint.ID, cancelled)

	tn.patch(endpoint.ID, `"isActive":false`)
	test := must(tn.TestEndpoint(t.Context(), endpoint.ID))(t).Deliveries[0].ID
	require.Equal(t, []string{test}, tn.pollNow(endpoint.ID))
	tn.patch(endpoint.ID, `"isActive":true`)
	require.Equal(t, []string{behind}, tn.pollNow(endpoint.ID))
	tn.ack(endpoint.ID, test, behind)

	at := time.Now().Add(time.Second)
	tn.send(`"deliverAt":"` + at.Format(time.RFC3339Nano) + `"`)
	tn.pollFor(endpoint.ID, 1)
	require.True(t, time.Now().After(at))
}

func TestAPollOutlastsARestartAndObeysThePause(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	tn := d.tenant(t)
	endpoint := tn.endpoint("", polled, longTimeout)
	id := tn.send()
	tn.pollFor(endpoint.ID, 1)
	d.Kill()
	require.NoError(t, d.Start())
	require.Empty(t, tn.pollNow(endpoint.ID))
	require.Equal(t, []string{id}, tn.ack(endpoint.ID, id).Acknowledged)

	tn.call("POST", "/queues/api/queues/mc:webhook-delivery:pause", "").is(204)
	id = tn.send()
	require.Empty(t, tn.pollNow(endpoint.ID))
	tn.waits(id, wire.WaitPaused)
	tn.call("POST", "/queues/api/queues/mc:webhook-delivery:resume", "").is(204)
	require.Equal(t, id, tn.pollFor(endpoint.ID, 1)[0].DeliveryID)
}

func TestAPollKeyIsForItsEndpointAlone(t *testing.T) {
	tn := begin(t)
	own, other, pushed := tn.endpoint("", polled, `"id":"own"`, longTimeout), tn.endpoint("", polled, longTimeout), tn.endpoint(unusedURL, `"events":["none"]`)
	for body, cause := range map[string]string{
		`"scopes":["webhooks:poll"]`:                                    "endpointId",
		`"scopes":["webhooks:read"],"endpointId":"own"`:                 "endpointId",
		`"scopes":["webhooks:poll","webhooks:read"],"endpointId":"own"`: "alone",
	} {
		tn.call("POST", "/keys", `{"name":"a",`+body+`}`).refuses(400, cause)
	}
	tn.call("POST", "/keys", `{"name":"a","scopes":["webhooks:poll"],"endpointId":"`+pushed.ID+`"}`).refuses(409, "kind")
	poller := tn.as(must(tn.CreateKey(t.Context(), wire.NewKey{Name: "a", Scopes: []wire.Scope{wire.ScopePoll}, EndpointID: own.ID}))(t).Key, "")
	tn.publish("a", "1")
	others := tn.pollNow(other.ID)
	require.Len(t, poller.pollNow(own.ID), 1)
	require.Equal(t, others, poller.ack(own.ID, others...).Ignored)
	poller.call("POST", "/webhooks/endpoints/"+other.ID+"/poll", "").refuses(403, "own")
	poller.call("POST", "/webhooks/endpoints/"+other.ID+"/ack", `{"deliveryIds":[]}`).refuses(403, "own")
	poller.call("GET", "/webhooks/deliveries", "").is(403)

	require.NoError(t, tn.DeleteEndpoint(t.Context(), own.ID))
	tn.endpoint("", polled, `"id":"own"`)
	poller.call("POST", "/webhooks/endpoints/own/poll", "").is(401)
}

func TestAWaitingPollLearnsThatItsEndpointIsDeleted(t *testing.T) {
	tn, ended := begin(t), make(chan error)
	endpoint := tn.endpoint("", polled)
	go func() { _, err := tn.Poll(t.Context(), endpoint.ID, wire.Poll{WaitMs: 60_000}); ended <- err }()
	time.Sleep(500 * time.Millisecond) // nothing shows that it has begun to wait
	require.NoError(t, tn.DeleteEndpoint(t.Context(), endpoint.ID))
	require.ErrorContains(t, <-ended, "no endpoint")
}

func TestWhatAPollEndpointRefuses(t *testing.T) {
	tn := begin(t)
	path, pushed := "/webhooks/endpoints/"+tn.endpoint("", polled).ID, "/webhooks/endpoints/"+tn.endpoint(unusedURL).ID
	tn.call("PATCH", path, tn.call("GET", path, "").body).is(200)
	for field, value := range map[string]string{
		"url": `"` + unusedURL + `"`, "kind": `"http"`, "rateLimit": "1", "method": `"PUT"`, "successStatuses": "[302]",
		"auth": `{"type":"bearer","token":"t"}`, "tls": `{"ca":"a"}`, "circuitBreaker": `{"failures":1,"probeEveryMs":100}`,
	} {
		tn.call("PATCH", path, `{"`+field+`":`+value+`}`).refuses(400, field)
	}
	tn.call("PATCH", pushed, `{"kind":"poll","url":null}`).refuses(400, "kind")
	tn.call("POST", pushed+"/poll", "").refuses(409, "kind")
	tn.call("POST", path+"/poll", `{"max":0}`).refuses(400, "max")
	tn.call("POST", path+"/poll", `{"waitMs":60001}`).refuses(400, "waitMs")
	tn.call("POST", path+"/ack", `{}`).refuses(400, "deliveryIds")
	tn.call("POST", path+"/ack", `{"deliveryIds":["evt_1"]}`).refuses(400, "deliveryIds[0]")
}

func TestListenPollsAndForwards(t *testing.T) {
	term, local := newTerminal(t), newSink(t, failFirst(1))
	endpoint := runJSON[wire.Endpoint](term, "endpoints", "create", "--poll", "--set", `{"timeoutMs":3000,"retryDelaysMs":[0,0,0]}`)
	key := runJSON[wire.Key](term, "keys", "create", "laptop", "--endpoint", endpoint.ID)
	require.Contains(t, term.run(1, "listen", "--poll", "nothing"), "no endpoint")
	require.Contains(t, term.run(1, "listen", "--poll", endpoint.ID, "--register"), "left alone")
	listening := term.start("listen", "--poll", endpoint.ID, "--key", key.Key, "--secret", endpoint.Secret, "--forward", local.URL+"/hooks")
	require.Greater(t, term.ends(term.send(), wire.Succeeded).Attempt, 1, "a 500 is not acknowledged")
	require.NoError(t, verifies(local.got()[1], endpoint.Secret))
	require.Equal(t, "/hooks", local.got()[1].URL.Path)
	awaitOutput(t, listening, "verified  order.paid")
	require.Zero(t, listening.Stop())

	forged := term.start("listen", "--poll", endpoint.ID, "--secret", "whsec_YW5vdGhlciBzZWNyZXQgZW50aXJlbHk=", "--forward", local.URL+"/forged")
	term.send()
	awaitOutput(t, forged, "does not match")
	require.False(t, slices.ContainsFunc(local.got(), func(h hit) bool { return h.URL.Path == "/forged" }))
	awaitOutput(t, term.start("listen", "--poll", "laptop", "--register"), "verified  webhook.test")
}
