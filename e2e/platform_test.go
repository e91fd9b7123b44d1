package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// platformKey makes a key for all tenants.
func (tn *tenant) platformKey(scopes ...wire.Scope) string {
	return tn.as(stack.AdminKey, "*").withScopes(scopes...).Key
}

func TestABatchMayMixTenants(t *testing.T) {
	north := begin(t)
	south, northSink, southSink := shared.tenant(t), newSink(t), newSink(t)
	north.endpoint(northSink.URL)
	platform := north.as(north.platformKey(wire.ScopePublish), "*")
	event := func(tenant, more string) string {
		return fmt.Sprintf(`{"tenantId":%q,"type":"a","data":1%s}`, tenant, more)
	}
	batch := func(events ...string) answer {
		return platform.call("POST", "/webhooks/events/batch", `{"events":[`+strings.Join(events, ",")+"]}")
	}

	platform.call("POST", "/webhooks/events", `{"type":"a","data":1}`).refuses(400, "tenantId: is required")
	batch(event(north.Tenant, ""), event("", "")).refuses(400, "events[1].tenantId: is required")
	batch(event(north.Tenant, ""), event("*", "")).refuses(400, "events[1].tenantId")
	north.as(north.withScopes(wire.ScopePublish).Key, "*").call("POST", "/webhooks/events", event(south.Tenant, "")).is(403)
	require.Empty(t, all(t, north.Events(t.Context())))

	platform.call("POST", "/webhooks/events", event(south.Tenant, `,"id":"taken"`)).is(202)
	south.endpoint(southSink.URL) // the cached copy of this tenant is now stale
	mixed := []string{event(north.Tenant, `,"id":"same"`), event(south.Tenant, `,"id":"same"`)}
	first := batch(mixed...).is(202)
	require.Equal(t, north.Tenant, northSink.await(1)[0].field("tenantId").Str)
	require.Equal(t, south.Tenant, southSink.await(1)[0].field("tenantId").Str)
	again := batch(mixed...).is(202)
	require.Equal(t, []string{first.body, "2"}, []string{again.body, again.header.Get(wire.RepeatsHeader)})

	batch(event(north.Tenant, ""), event(south.Tenant, `,"id":"taken","orderingKey":"other"`)).refuses(409, "events[1].id")
	require.Len(t, all(t, north.Events(t.Context())), 1, "all or none")
}

func TestALargeMixedBatchKeepsEachTenantsOrder(t *testing.T) {
	admin := begin(t).as(stack.AdminKey, "*")
	const each = 100
	tenants, sinks := []*tenant{shared.tenant(t), shared.tenant(t)}, []*sink{newSink(t), newSink(t)}
	for i, tn := range tenants {
		tn.endpoint(sinks[i].URL, `"ordered":true`, longTimeout)
	}
	labels := map[string]string{} // enough rows that SQLite writes them in parts
	for i := range 20 {
		labels[fmt.Sprint("l", i)] = "v"
	}
	admin.flood(2*each, func(i int, e *wire.NewEvent) { e.TenantID, e.OrderingKey, e.Labels = tenants[i%2].Tenant, "k", labels })
	for i, s := range sinks {
		for n, h := range s.await(each) {
			require.EqualValues(t, 2*n+i, h.field("data").Int())
		}
	}
}

func TestEndpointDefaults(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"ENDPOINT_DEFAULTS": `{"profile": "standard", "signing": "ed25519", "retryDelaysMs": [7000], "rateLimit": 50, "headers": {"X-Sender": "shop"}}`})
	tn, s := d.tenant(t), newSink(t)
	settings := func(e wire.Endpoint) string {
		return fmt.Sprint(e.Profile, " ", e.Signing, e.RetryDelaysMs, webhook.ValueOr(e.RateLimit, 0), len(e.Headers))
	}
	const defaults = "standard ed25519[7000] 50 1"
	plain := tn.endpoint(s.URL)
	require.Equal(t, defaults, settings(plain))
	tn.ends(tn.send(), wire.Succeeded)
	require.Equal(t, "shop", s.got()[0].Header.Get("X-Sender"))
	require.Equal(t, defaults, settings(must(tn.CreateEndpoint(t.Context(), wire.EndpointInput{URL: s.URL}))(t)))
	require.Equal(t, "fire hmac[] 0 1", settings(tn.endpoint(s.URL, profile("fire"), `"retryOnFailure":false,"rateLimit":null`)))
	require.Equal(t, "standard hmac[7000] 0 1", settings(tn.endpoint("", `"kind":"Poll","secret":"`+webhook.NewSecret()+`"`)))

	term := terminal{tn, d.stack, stack.Settings{"URL": d.URL, "ADMIN_KEY": tn.Key, "TENANT": tn.Tenant}}
	require.Equal(t, "standard ed25519[7000] 0 0", settings(runJSON[wire.Endpoint](term, "endpoints", "create", s.URL, "--set", `{"rateLimit": null, "headers": null}`)))

	signIn(tn).form("/console/new-endpoint?tenant="+tn.Tenant, "/new-endpoint").with("url", s.URL, "id", "typed").send().is(200)
	require.Equal(t, defaults, settings(tn.state("typed")))

	require.Zero(t, d.Stop())
	d.serve(t)
	require.Equal(t, defaults, settings(tn.at(d).state(plain.ID)), "they were copied")

	for text, cause := range map[string]string{
		`{profile: standard}`: "not valid JSON", `{"profil": "svix"}`: "profil", `{"timeoutMs": 5}`: "timeoutMs", `{"secret": "x"}`: "each endpoint's own",
		`{"backlog": 1}`: "backlog", `{"headers": {"X-A": "{{secret.a}}"}}`: "named secret", `[]`: "object",
		`{"auth": {"type": "bearer", "token": "t"}}`: "any tenant", `{"headers": {"authorization": "k"}}`: "any tenant",
	} {
		output, code := runToEnd(t, d.stack, stack.Settings{"ENDPOINT_DEFAULTS": text}, "serve")
		require.Equal(t, 1, code)
		require.Regexp(t, "RECAPITO_ENDPOINT_DEFAULTS: .*"+cause, output)
	}
}

func TestADryRunFromTheCommandLine(t *testing.T) {
	term := newTerminal(t)
	id := term.endpoint(unusedURL, `"filter":"labels.store == 'north'","auth":{"type":"bearer","token":"hidden"}`).ID
	output := term.run(0, "endpoints", "dry-run", id, "order.paid", `{"total": 1.10}`, "--label", "store=north")
	require.Contains(t, output, "POST "+unusedURL+"\n")
	require.Contains(t, output, `"data":{"total": 1.10}`)
	require.NotContains(t, output, "hidden")
	require.Empty(t, all(t, term.Events(t.Context())))

	stored := term.publish("order.paid", "1", `"labels":{"store":"south"}`)
	require.Contains(t, term.run(0, "endpoints", "dry-run", id, "--event", stored.ID), "It would not be sent: ")
	require.False(t, runJSON[wire.DryRun](term, "endpoints", "dry-run", id, "--event", stored.ID).Matches)
	term.run(2, "endpoints", "dry-run", id)
}
