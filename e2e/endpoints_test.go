package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/wire"
)

const unusedURL = "http://127.0.0.1:1/unused"

func TestAnEndpointsDefaults(t *testing.T) {
	tn := begin(t)
	endpoint := tn.state(tn.endpoint(unusedURL).ID)
	require.Empty(t, endpoint.Secret)
	require.JSONEq(t, `{
		"url": "`+unusedURL+`", "events": ["*"], "description": "", "isActive": true, "kind":"http","signing":"hmac","profile": "mailingcore", "method": "POST",
		"timeoutMs": 10000, "retryDelaysMs": [10000, 20000, 40000, 80000], "auth": {"type": "none"}, "retryAuthFailures": false, "headers": {},
		"filter": null, "bodyTemplate": null, "maxConcurrency": 100, "rateLimit": null, "ordered": false, "circuitBreaker": null, "autoRecover": false
	}`, string(must(json.Marshal(endpoint.EndpointSettings))(t)))
}

func TestPatchChangesOnlyWhatItNames(t *testing.T) {
	tn, s := begin(t), newSink(t)
	endpoint := tn.endpoint(s.URL, `"id":"flow:42"`, `"description":"Orders"`, `"rateLimit":500`, `"filter":"true"`,
		`"headers":{"X-One":"first value"}`, `"auth":{"type":"bearer","token":"the-token"}`, `"circuitBreaker":{"failures":3,"probeEveryMs":500}`)
	require.Equal(t, "flow:42", endpoint.ID)
	tn.call("POST", "/webhooks/endpoints", `{"id":"flow:42","url":"`+unusedURL+`"}`).refuses(409, "id")
	path := "/webhooks/endpoints/flow%3A42"

	edited := tn.patch(endpoint.ID, `"profile":"Fire","rateLimit":null,"filter":null`)
	want := endpoint.EndpointSettings
	want.Profile, want.TimeoutMs, want.RetryDelaysMs, want.RateLimit, want.Filter = "fire", new(30_000), []int64{}, nil, nil
	require.Equal(t, want, edited.EndpointSettings)

	read := tn.call("GET", path, "").is(200)
	require.NotContains(t, read.body, "the-token")
	require.NotContains(t, read.body, "first value")
	require.Equal(t, want, decode[wire.Endpoint](tn.call("PATCH", path, read.body).is(200)).EndpointSettings)
	tn.send()
	h := s.await(1)[0]
	require.Equal(t, []string{"Bearer the-token", "first value"}, []string{h.Header.Get("Authorization"), h.Header.Get("X-One")})
	require.NoError(t, verifies(h, endpoint.Secret))

	tn.call("DELETE", path, "").is(204)
	tn.endpoint(unusedURL, `"id":"flow:42"`)
}

func TestCredentialsDoNotFollowAURLToAnotherOrigin(t *testing.T) {
	tn := begin(t)
	bearer := tn.endpoint(unusedURL, `"auth":{"type":"bearer","token":"the-token"}`)
	header := tn.endpoint(unusedURL, `"headers":{"X-Key":"the-key"}`)
	oauth := tn.endpoint(unusedURL, `"auth":{"type":"oauth2_client_credentials","tokenUrl":"http://127.0.0.1:1/t","clientId":"a","clientSecret":"b"}`)
	patch := func(id, members string) answer { return tn.call("PATCH", "/webhooks/endpoints/"+id, "{"+members+"}") }
	const elsewhere = `"url":"http://127.0.0.1:2/"`

	patch(bearer.ID, elsewhere).refuses(400, "auth.token")
	patch(bearer.ID, elsewhere+`,"auth":{"type":"bearer","token":"********"}`).refuses(400, "auth.token")
	patch(header.ID, elsewhere).refuses(400, "headers.X-Key")
	patch(header.ID, `"headers":{"X-Other":"********"}`).refuses(400, "headers.X-Other")
	patch(oauth.ID, `"auth":{"type":"oauth2_client_credentials","tokenUrl":"http://127.0.0.1:2/t","clientId":"a","clientSecret":"********"}`).refuses(400, "auth.clientSecret")
	patch(bearer.ID, `"url":"http://127.0.0.1:1/another/path"`).is(200)
	patch(bearer.ID, elsewhere+`,"auth":{"type":"bearer","token":"given-again"}`).is(200)
}

func TestABadEndpointIsRefusedByFieldAndStoresNothing(t *testing.T) {
	tn := begin(t)
	var manyHeaders []string
	for i := range 31 {
		manyHeaders = append(manyHeaders, fmt.Sprintf(`"X-%d":"x"`, i))
	}
	for members, field := range map[string]string{
		`"url":null`: "url", `"url":"example.com/hooks"`: "url", `"url":"ftp://127.0.0.1/"`: "url", `"url":"http://127.0.0.1:99999/"`: "url",
		`"url":"http://127.0.0.1/a b"`: "url", `"url":"http://a:b@127.0.0.1/","auth":{"type":"bearer","token":"t"}`: "url",
		`"events":[]`: "events", `"events":"a"`: "events", `"events":["a","b\n"]`: "events[1]", `"events":["a,b"]`: "events[0]",
		`"secret":"short"`: "secret", `"id":"a b"`: "id", `"profile":"stripe"`: "profile", `"method":"GET"`: "method", `"timeout":5`: "timeout",
		`"timeoutMs":99`: "timeoutMs", `"timeoutMs":60001`: "timeoutMs", `"timeoutMs":"500"`: "timeoutMs", `"timeoutMs":1e99`: "timeoutMs",
		`"isActive":"yes"`: "isActive", `"description":"\u0000"`: "description", `"maxConcurrency":0`: "maxConcurrency", `"rateLimit":0`: "rateLimit",
		`"retryDelaysMs":[-1]`: "retryDelaysMs[0]", `"retryDelaysMs":[` + strings.Repeat("1,", 30) + `1]`: "retryDelaysMs",
		`"retryCount":2`: "retryCount", `"retryOnFailure":true,"retryCount":6`: "retryCount", `"retryOnFailure":true,"retryDelaysMs":[1]`: "retryDelaysMs",
		`"circuitBreaker":{"failures":3}`: "circuitBreaker.probeEveryMs",
		`"auth":{"type":"digest"}`:        "auth.type", `"auth":{"type":"bearer"}`: "auth.token", `"auth":{"type":"bearer","token":"t","password":"p"}`: "auth.password",
		`"auth":{"type":"bearer","token":"a\r\nb"}`: "auth.token", `"auth":{"type":"api_key","header":"Host","value":"v"}`: "auth.header",
		`"headers":{"X-A":"a\nb"}`: "headers.X-A", `"headers":{"X A":"a"}`: "headers", `"headers":{"content-length":"1"}`: "content-length",
		`"headers":{"Webhook-Signature":"x"}`: "Webhook-Signature", `"headers":{"X-A":"1","x-a":"2"}`: "x-a", `"headers":{"X-A":"{{secrets.A}}"}`: "headers.X-A",
		`"headers":{` + strings.Join(manyHeaders, ",") + `}`: "headers",
		`"filter":"data.s.replace('', data.s) == ''"`:        "replace",
		`"filter":"data.total >"`:                            "filter", `"filter":"total > 1"`: "filter", `"filter":"1 + 1"`: "filter", `"filter":"` + strings.Repeat("true && ", 600) + `true"`: "filter",
		`"bodyTemplate":{"a":"{{secret.A}}"}`: "bodyTemplate", `"bodyTemplate":"{{data.items[first]}}"`: "bodyTemplate",
		`"bodyTemplate":"` + strings.Repeat("{{data}}", 201) + `"`: "bodyTemplate", `"bodyTemplate":"` + strings.Repeat("x", 1<<16) + `"`: "bodyTemplate",
	} {
		tn.call("POST", "/webhooks/endpoints", `{"url":"`+unusedURL+`",`+members+`}`).refuses(400, field)
	}
	require.Empty(t, all(t, tn.Endpoints(t.Context())))
}

func TestWhileOffDeliveriesWaitAndNewEventsPassBy(t *testing.T) {
	tn, s := begin(t), newSink(t, failFirst(1))
	endpoint := tn.endpoint(s.URL, longWait)
	id := tn.send()
	tn.attempted(id, 1)
	require.False(t, *must(tn.ToggleEndpoint(t.Context(), endpoint.ID))(t).IsActive)
	require.Empty(t, tn.publish("a", "1").Deliveries)
	must(tn.Retry(t.Context(), id))(t)
	require.Equal(t, 1, tn.waits(id, wire.WaitEndpointOff).Attempt)
	require.Equal(t, 1, tn.state(endpoint.ID).Backlog)

	must(tn.ToggleEndpoint(t.Context(), endpoint.ID))(t)
	tn.ends(id, wire.Succeeded)
	eventually(t, "the endpoint's figures", func() bool { return !tn.state(endpoint.ID).LastSuccessAt.IsZero() })
	require.InDelta(t, 0.5, *tn.state(endpoint.ID).SuccessRate, 0)
}

func TestATestEventGoesToOneEndpoint(t *testing.T) {
	tn, s := begin(t), newSink(t)
	tn.endpoint(unusedURL)
	endpoint := tn.endpoint(s.URL, `"events":["order.paid"]`, `"filter":"false"`)
	accepted := decode[wire.Accepted](tn.call("POST", "/webhooks/endpoints/"+endpoint.ID+"/test", "").is(202))
	require.Len(t, accepted.Deliveries, 1)
	require.Equal(t, "webhook.test", s.await(1)[0].field("type").Str)
}

func TestATestGoesWhileItsEndpointIsOffAndNothingElseDoes(t *testing.T) {
	tn, s := begin(t), failingSink(t, 500)
	endpoint := tn.endpoint(s.URL, longWait, `"ordered":true`, `"circuitBreaker":{"failures":1,"probeEveryMs":600000}`)
	held := tn.send()
	tn.attempted(held, 1)
	tn.flood(5)
	tn.patch(endpoint.ID, `"isActive":false`)
	must(tn.Retry(t.Context(), held))(t)
	test := func() string { return must(tn.TestEndpoint(t.Context(), endpoint.ID))(t).Deliveries[0].ID }
	tn.attempted(test(), 1)
	s.status.Store(200)
	tn.ends(test(), wire.Succeeded)
	require.Len(t, s.got(), 3)
	require.Equal(t, 1, tn.waits(held, wire.WaitEndpointOff).Attempt)
	tn.patch(endpoint.ID, `"isActive":true`)
	s.await(9)
}

func TestFilters(t *testing.T) {
	tn := begin(t)
	endpoint := tn.endpoint(newSink(t).URL, `"filter":"event.type.startsWith('order.') && labels.store in ['north', 'south'] && data.total > 100"`)
	for _, c := range []struct {
		store, data string
		matches     bool
	}{
		{"north", `{"total":100.5}`, true}, {"south", `{"total":101}`, true}, {"east", `{"total":500}`, false}, {"north", `{"total":100}`, false},
		{"north", `{}`, false}, {"north", `{"total":"many"}`, false}, {"north", `null`, false},
	} {
		require.Equal(t, c.matches, len(tn.publish("order.paid", c.data, `"labels":{"store":"`+c.store+`"}`).Deliveries) == 1, c)
	}
	require.Empty(t, tn.publish("order.paid", `{"total":500}`).Deliveries)
	endpoint = tn.state(endpoint.ID)
	require.EqualValues(t, 4, endpoint.FilterErrors)
	require.Contains(t, *endpoint.LastFilterError, "store")

	tn.patch(endpoint.ID, `"filter":"data.all(a, data.all(b, data.all(c, a + b + c >= 0.0)))"`)
	require.Empty(t, tn.publish("a", "["+strings.Repeat("1,", 999)+"1]").Deliveries)
	require.EqualValues(t, 5, tn.state(endpoint.ID).FilterErrors)
	require.Nil(t, tn.patch(endpoint.ID, `"filter":"true"`).LastFilterError, "it was another filter's")
}

// The server is frozen in the middle of its filters, as a machine that has no CPU to spare would leave it.
func TestABusyServerRefusesAPublishOrMatchesItWhole(t *testing.T) {
	t.Parallel()
	const endpoints = 100
	d, s := deploy(t, nil), newSink(t)
	tn := d.tenant(t)
	for range endpoints {
		tn.endpoint(s.URL, `"filter":"data.all(n, n >= 0)"`)
	}
	event := `{"type":"a","data":[` + strings.Repeat("1,", 15_000) + "1]}"
	frozenFor := func(pause time.Duration) answer {
		thawed := make(chan struct{})
		defer func() { <-thawed }()
		time.AfterFunc(50*time.Millisecond, func() {
			defer close(thawed)
			assert.NoError(t, d.Signal(syscall.SIGSTOP))
			time.Sleep(pause)
			assert.NoError(t, d.Signal(syscall.SIGCONT))
		})
		return tn.call("POST", "/webhooks/events", event)
	}
	accepted := 0
	for _, pause := range []time.Duration{1500 * time.Millisecond, 8500 * time.Millisecond} {
		if published := frozenFor(pause); published.status == 202 {
			require.Equal(t, endpoints, len(decode[wire.Accepted](published).Deliveries))
			accepted++
		} else {
			published.refuses(503, "too busy")
			require.NotEmpty(t, published.header.Get("Retry-After"))
		}
		require.Len(t, all(t, tn.Events(t.Context())), accepted)
	}
}

func TestBodyTemplateAndDryRun(t *testing.T) {
	tn, s := begin(t), newSink(t)
	must(tn.PutSecret(t.Context(), "TOKEN", "very-secret"))(t)
	endpoint := tn.endpoint(s.URL, `"events":["order.*"]`, `"auth":{"type":"bearer","token":"{{secret.TOKEN}}"}`, `"headers":{"X-Key":"also-secret"}`,
		`"bodyTemplate":{"z":"{{data.items.0.qty}}","text":"{{data.items.0.sku}} for {{labels.store}} in {{tenantId}}","gone":"{{data.nothing}}","n":1.50}`)
	const event = `{"type":"order.paid","labels":{"store":"no\"rth"},"data":{"items":[{"sku":"a\"},\n{{data}}","qty":90071992547409931}]}}`
	want := `{"z":90071992547409931,"text":"a\"},\n{{data}} for no\"rth in ` + tn.Tenant + `","gone":null,"n":1.50}`

	path := "/webhooks/endpoints/" + endpoint.ID + "/dry-run"
	run := decode[wire.DryRun](tn.call("POST", path, event).is(200))
	require.True(t, run.Matches)
	require.Equal(t, want, string(run.Request.Body))
	require.Equal(t, s.URL, run.Request.URL)
	for _, name := range []string{"Authorization", "X-Key", "X-MailingCore-Signature"} {
		require.Equal(t, wire.Mask, run.Request.Headers[name], name)
	}
	run = decode[wire.DryRun](tn.call("POST", path, `{"type":"invoice.sent","data":1}`).is(200))
	require.False(t, run.Matches)
	require.Nil(t, run.Request)
	require.Empty(t, all(t, tn.Events(t.Context())))

	tn.call("POST", "/webhooks/events", event).is(202)
	require.Equal(t, want, s.await(1)[0].body)
	require.NoError(t, verifies(s.got()[0], endpoint.Secret))
}
