package e2e

import (
	"maps"
	"net/url"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/wire"
)

// atOnce makes the same call several times side by side, and checks that all get the same answer.
func atOnce(t *testing.T, call func() answer) answer {
	t.Helper()
	answers := make([]answer, 4)
	var calling sync.WaitGroup
	for i := range answers {
		calling.Go(func() { answers[i] = call() })
	}
	calling.Wait()
	for _, a := range answers {
		require.Equal(t, []any{answers[0].status, answers[0].header.Get("Location"), answers[0].body}, []any{a.status, a.header.Get("Location"), a.body})
	}
	return answers[0]
}

func TestEveryPOSTTakesAnIdempotencyKey(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	tn, s := d.tenant(t), failingSink(t, 500)
	type call struct{ path, body string }
	firsts := map[call]string{}
	keyed := func(status int, path, body string) answer {
		t.Helper()
		a := atOnce(t, func() answer { return tn.call("POST", path, body, "Idempotency-Key", path+body) }).is(status)
		firsts[call{path, body}] = a.body
		return a
	}
	endpoint := decode[wire.Endpoint](keyed(201, "/webhooks/endpoints", `{"id":"e","url":"`+s.URL+`",`+oneAttempt+`}`))
	rotated := decode[wire.RotatedSecret](keyed(200, "/webhooks/endpoints/e/rotate-secret", ""))
	key := decode[wire.Key](keyed(201, "/keys", `{"name":"n","scopes":["webhooks:manage"]}`))
	keyed(201, "/webhooks/portal-links", "")
	id := decode[wire.Accepted](keyed(202, "/webhooks/endpoints/e/test", "")).Deliveries[0].ID
	tn.ends(id, wire.DeadLetter)
	keyed(202, "/webhooks/deliveries/"+id+"/retry", "")
	tn.attempted(id, 2)
	replay := decode[wire.Delivery](keyed(202, "/webhooks/deliveries/"+id+"/replay", ""))
	tn.ends(replay.ID, wire.DeadLetter)
	tn.finish(decode[wire.Job](keyed(202, "/webhooks/endpoints/e/recover", "")), nil)
	tn.attempted(replay.ID, 2)
	keyed(200, "/webhooks/deliveries/"+replay.ID+"/dismiss", "")
	tn.endpoint("", polled, `"id":"p"`, `"events":["polled"]`, longTimeout)
	tn.patch("e", `"events":["none"]`)
	tn.publish("polled", `{"n": 1}`)
	tn.publish("polled", `{"n": 2}`)
	require.Contains(t, keyed(200, "/webhooks/endpoints/p/poll", `{"max":1}`).body, `{\"n\": 1}`)

	d.Kill()
	require.NoError(t, d.Start())
	for c, first := range firsts {
		repeat := tn.call("POST", c.path, " "+c.body, "Idempotency-Key", c.path+c.body)
		require.Equal(t, []string{first, "1"}, []string{repeat.body, repeat.header.Get(wire.RepeatsHeader)}, c.path)
	}
	require.Len(t, s.got(), 4)
	require.Len(t, all(t, tn.Keys(t.Context())), 2)
	require.Len(t, tn.pollNow("p"), 1)
	for _, secret := range []string{endpoint.Secret, rotated.Secret, key.Key} {
		require.NotContains(t, d.tables(t), secret)
	}

	const rotation = "/webhooks/endpoints/e/rotate-secret"
	tn.call("POST", rotation, `{"overlapSeconds":0}`, "Idempotency-Key", rotation).refuses(409, "another request")
	tn.as(key.Key, "").call("POST", rotation, "", "Idempotency-Key", rotation).refuses(409, "another API key")
	d.tenant(t).call("POST", rotation, "", "Idempotency-Key", rotation).is(404)
	tn.call("POST", rotation, "", "Idempotency-Key", strings.Repeat("k", 256)).refuses(400, "Idempotency-Key")

	// A refusal spends no key.
	tn.call("POST", rotation, `{"secret":"short"}`, "Idempotency-Key", "mended").is(400)
	tn.call("POST", rotation, "", "Idempotency-Key", "mended").is(200)
}

func TestNoDoubleClickOrStalePageSendsTwice(t *testing.T) {
	tn, s := begin(t), failingSink(t, 500)
	console, query := signIn(tn), "?tenant="+tn.Tenant
	doubleClick := func(action string, fields url.Values) answer {
		return atOnce(t, func() answer { return console.post(action+query, fields) })
	}
	fields := console.form("/console/new-endpoint"+query, "/console/new-endpoint").values
	maps.Copy(fields, url.Values{"url": {s.URL}, "id": {"e"}, "isActive": {"on"}, "auth.type": {"none"}, "retryDelaysMs": {"none"}})
	require.Contains(t, doubleClick("/console/new-endpoint", fields).is(200).body, "whsec_")
	const endpoint = "/console/endpoints/e"
	page, _, _ := strings.Cut(doubleClick(endpoint+"/test", console.form(endpoint+query, endpoint+"/test").values).is(303).header.Get("Location"), "?")
	id := tn.ends(path.Base(page), wire.DeadLetter).ID

	first, stale := console.form(page+query, page).values, console.form(page+query, page).values
	doubleClick(page+"/retry", first).is(303)
	tn.attempted(id, 2)
	require.Contains(t, console.post(page+"/retry"+query, stale).header.Get("Location"), "done=changed")

	s.status.Store(200)
	first, stale = console.form(page+query, page+"/replay").values, console.form(page+query, page+"/replay").values
	require.Contains(t, doubleClick(page+"/replay", first).header.Get("Location"), "done=replayed")
	require.Contains(t, console.post(page+"/replay"+query, stale).header.Get("Location"), "done=changed")
	replay := tn.ends(*tn.delivery(id).ReplayedAs, wire.Succeeded)
	require.Len(t, s.got(), 3)

	replayed := console.get(page + query).body
	require.Regexp(t, `(?s)/console/deliveries/`+replay.ID+`.*<details><summary>Send it once more`, replayed)
	require.NotContains(t, replayed, "Not delivered")
	require.NotContains(t, console.get("/console/dead-letter"+query).body, id)
	require.Contains(t, console.post(page+"/replay"+query, console.form(page+query, page+"/replay").values).header.Get("Location"), "done=replayed")
}
