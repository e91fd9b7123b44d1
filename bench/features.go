package main

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

const featureEvents = 15_000

// feature sets up a tenant of its own, and returns the load for it.
type feature struct {
	name  string
	setUp func(r *rig, tenant string) load
}

func withSettings(settings string) func(*rig, string) load {
	return func(r *rig, tenant string) load {
		r.endpoint(tenant, r.sink.url, settings)
		return load{}
	}
}

func overTLS(mutual bool) func(*rig, string) load {
	return func(r *rig, tenant string) load {
		authority := must(stack.NewCertificate("authority", nil, time.Now().Add(time.Hour)))
		config, settings := must(authority.MutualTLS()), wire.TLSSettings{CA: authority.CertPEM}
		if mutual {
			client := must(stack.NewCertificate("client", authority, authority.Leaf.NotAfter))
			settings.ClientCert, settings.ClientKey = client.CertPEM, client.KeyPEM
		} else {
			config.ClientAuth = tls.NoClientCert
		}
		r.endpoint(tenant, r.sink.listenTLS(config), `"tls":`+string(must(json.Marshal(settings)))) //nolint:gosec // a throwaway key
		return load{}
	}
}

func orderedOver(keys, events int) func(*rig, string) load {
	return func(r *rig, tenant string) load {
		r.endpoint(tenant, r.sink.url, `"ordered":true`)
		return load{events: events, more: func(n int) string { return fmt.Sprintf(`"orderingKey":"%d",`, n%keys) }}
	}
}

func manyEndpoints(url func(r *rig, i int) string) func(*rig, string) load {
	return func(r *rig, tenant string) load {
		for i := range 1000 {
			r.endpoint(tenant, url(r, i), fmt.Sprintf(`"events":["bench.%d"]`, i))
		}
		return load{types: 1000}
	}
}

// orderSchema constrains every value of orderFields.
const orderSchema = `{"type":"object","required":["total","items"],"properties":{"mark":{"type":"string"},"total":{"type":"integer","minimum":0},
	"items":{"type":"array","items":{"type":"object","additionalProperties":false,"required":["sku","qty","price"],"properties":{
		"sku":{"type":"string","pattern":"^sku_[0-9a-f]+$"},"name":{"type":"string","maxLength":80},"qty":{"type":"integer","minimum":1},"price":{"type":"number"}}}}}}`

func enforcedSchema(r *rig, tenant string) load {
	r.endpoint(tenant, r.sink.url)
	must(r.api(tenant).PutEventType(ctx, "bench.order", wire.EventTypeInput{Description: "An order.", Schema: []byte(orderSchema), Enforce: true}))
	return load{eventType: "bench.order"}
}

var featureCases = []feature{
	{"A tenant key, and an idempotency key on every event", func(r *rig, tenant string) load {
		r.endpoint(tenant, r.sink.url)
		key := must(r.api(tenant).CreateKey(ctx, wire.NewKey{Name: "bench", Scopes: []wire.Scope{wire.ScopePublish}}))
		return load{key: key.Key, more: func(int) string { return `"idempotencyKey":"` + rand.Text() + `",` }}
	}},
	{"Three labels", func(r *rig, tenant string) load {
		r.endpoint(tenant, r.sink.url)
		return load{more: func(n int) string {
			return fmt.Sprintf(`"labels":{"account":"%d","store":"%d","vendor":"v"},`, n%5000, n%20)
		}}
	}},
	{"An enforced schema, on each value of the event", enforcedSchema},
	{"An enforced schema on 64 KiB events, against plain ones of that size", func(r *rig, tenant string) load {
		l := enforcedSchema(r, tenant)
		l.size, l.events, l.sizeOfPlainToo = 64<<10, 1000, true
		return l
	}},
	{"HTTPS, with a private authority", overTLS(false)},
	{"HTTPS, with a client certificate too", overTLS(true)},
	{"The svix profile", withSettings(`"profile":"svix"`)},
	{"Signing with ed25519", withSettings(`"profile":"standard","signing":"ed25519"`)},
	{"A secret in the URL", func(r *rig, tenant string) load {
		must(r.api(tenant).PutSecret(ctx, "HOOK", "T0000/B0000/"+rand.Text()))
		r.endpoint(tenant, r.sink.url+"/services/{{secret.HOOK}}")
		return load{}
	}},
	{"Polling, by 4 pollers of 100", polledBy(4, 100)},
	{"Polling, by 32 pollers of 10", polledBy(32, 10)},
	{"1,000 endpoints in one tenant", manyEndpoints(func(r *rig, _ int) string { return r.sink.url })},
	{"1,000 endpoints on 1,000 hosts", manyEndpoints(func(r *rig, i int) string { return r.sink.listen(fmt.Sprintf("127.0.%d.%d", 1+i/250, 1+i%250)) })},
	{"A filter on the data", withSettings(`"filter":"data.total > 100 && data.items[0].qty < 5"`)},
	{"A body template", withSettings(`"bodyTemplate":{"id":"{{event.id}}","mark":"{{data.mark}}","text":"Paid {{data.total}}","items":"{{data.items}}"}`)},
	{"OAuth2", func(r *rig, tenant string) load {
		tokens := r.sink.server(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"access_token":"a-token","expires_in":3600}`)
		})
		r.endpoint(tenant, r.sink.url, `"auth":{"type":"oauth2_client_credentials","clientId":"id","clientSecret":"secret","tokenUrl":"`+tokens.URL+`"}`)
		return load{}
	}},
	{"`ordered`, over 1,000 keys", orderedOver(1000, featureEvents)},
	{"`ordered`, over 30 keys", orderedOver(30, featureEvents)},
	{"`ordered`, with one key", orderedOver(1, 1500)},
	{"1 MiB events, 2,000 at once", func(r *rig, tenant string) load {
		r.endpoint(tenant, r.sink.url, `"timeoutMs":60000`) // making that load keeps the sink from answering for seconds
		return load{events: 2000, size: 1<<20 - 100, connections: 2000, pastShare: true}
	}},
	{"20% of attempts fail", func(r *rig, tenant string) load {
		r.endpoint(tenant, r.sink.url+"/flaky", `"retryDelaysMs":[`+strings.Repeat("10,", 19)+`10]`)
		return load{}
	}},
}

// features runs each case right after the plain one, so that a change in the machine's speed hits both.
func features() {
	header("Case", "Deliveries a second", "Cost, against the plain case", "Memory, MB")
	for _, f := range featureCases {
		if !skipped(f.name) {
			f.measure(nil)
		}
	}
	for _, p := range proxies {
		if !skipped(p.name) {
			feature{p.name, withSettings("")}.measure(p.start)
		}
	}
}

var proxies = []struct {
	name  string
	start func(*rig) (url string)
}{
	{"An HTTP proxy (Tinyproxy)", func(r *rig) string { return must(r.OutboundProxy("http")).URL() }},
	{"A SOCKS5 proxy (Dante)", func(r *rig) string { return must(r.Dante()) }},
}

// measure gives the plain case a deployment of its own if there is a proxy, since that is for all of one.
func (f feature) measure(startProxy func(*rig) string) {
	plain := newRig().withStores().withRecapito(1)
	defer plain.close()
	r := plain
	if startProxy != nil {
		r = newRig().withStores()
		defer r.close()
		r.withRecapito(1, stack.Settings{"PROXY": startProxy(r)})
	}
	plain.endpoint("plain", plain.sink.url)
	l := f.setUp(r, "feature")
	l.tenant, l.events = "feature", cmp.Or(l.events, featureEvents)
	plain.run(load{tenant: "plain", events: 5000})
	plainLoad := load{tenant: "plain", events: featureEvents}
	if l.sizeOfPlainToo {
		plainLoad.size, plainLoad.events = l.size, l.events
	}
	var rates, costs []float64
	for range *rounds {
		usual, special := plain.run(plainLoad), r.run(l)
		rates, costs = append(rates, special.perSecond), append(costs, usual.perSecond/special.perSecond)
	}
	row("%s | %.0f | %.1f | %d", f.name, median(rates), median(costs), r.peakMB())
}

func embedded() {
	r := newRig()
	defer r.close()
	started := time.Now()
	server := must(r.Recapito(binary, "serve", nil))
	ready := time.Since(started)
	r.url, r.senders = server.URL, []*stack.Process{server.Process}
	r.endpoint("tenant0", r.sink.url)
	var rates []float64
	for range *rounds {
		rates = append(rates, r.measure(load{events: featureEvents}).perSecond)
	}
	paced := r.run(load{events: 500, rate: 100})
	header("Ready after", "Deliveries a second", "p50 at 100 a second", "p99", "Memory, MB")
	row("%.0f ms | %.0f | %.1f ms | %.1f ms | %d", milliseconds(ready), median(rates), milliseconds(paced.p50), milliseconds(paced.p99), r.peakMB())
}
