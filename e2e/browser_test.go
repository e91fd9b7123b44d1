//go:build real

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

func TestFromAnEmptyConsoleToAMendedWebhook(t *testing.T) {
	t.Parallel()
	tn, b := deploy(t, nil).tenant(t).as(stack.AdminKey, "default"), newBrowser(t)
	var mended atomic.Bool
	s := newSink(t, func(w http.ResponseWriter, _ hit) {
		if !mended.Load() {
			http.Error(w, markup, http.StatusBadGateway)
		}
	})
	b.do(chromedp.Navigate(tn.URL))
	b.shoot("sign-in")
	b.signIn(tn, "/")
	b.shoot("empty")

	b.press("Add an endpoint")
	for name, value := range map[string]string{
		"url": s.URL, "description": "Orders", "events": "order.*, invoice.sent", "timeoutMs": "5", "retryDelaysMs": "100",
		"auth.type": "bearer", "auth.token": "the-token", "headers": "X-Shop: north", "bodyTemplate": "", "filter": "data.total > 100",
	} {
		b.fill(name, value)
	}
	b.press("Create the endpoint")
	b.until(`document.getElementById("timeoutMs-note").innerText.includes("from 100") && document.activeElement.name === "timeoutMs"`)
	b.shoot("endpoint-form")
	b.fill("timeoutMs", "5000")
	b.press("Create the endpoint")
	b.sees("whsec_")
	b.press("Go to the endpoint")
	endpoint := all(t, tn.Endpoints(t.Context()))[0]
	require.Equal(t, []string{"invoice.sent", "order.*"}, endpoint.Events)

	b.press("Edit")
	b.fill("rateLimit", "500")
	b.press("Save")
	b.sees("Saved.")
	endpoint.RateLimit = new(500.0)
	require.Equal(t, endpoint.EndpointSettings, tn.state(endpoint.ID).EndpointSettings)
	b.press("Run")
	b.sees("It matches.")

	// The list is live, and an id pasted in leads to the reason.
	b.press("Deliveries")
	b.sees("No deliveries yet")
	event := tn.publish("order.paid", `{"total":120,"note":"<b>bold</b>"}`, `"labels":{"store":"north"}`)
	tn.ends(tn.send(), wire.DeadLetter)
	b.sees("502")
	b.shoot("deliveries")
	require.Equal(t, "Bearer the-token north", s.got()[0].Header.Get("Authorization")+" "+s.got()[0].Header.Get("X-Shop"))
	b.do(chromedp.SendKeys(`[name="id"]`, " "+event.ID+" \r"))
	b.sees("Published")
	b.shoot("event")
	b.press("order.paid")
	b.sees("Not delivered: the receiver answered 502")
	b.sees(markup)
	b.sees("<b>bold</b>")
	b.shoot("delivery")

	mended.Store(true)
	b.press("Replay")
	b.sees("Succeeded")
	b.press("Dead letter")
	b.sees("Dead letter 1")
	b.shoot("dead-letter")
	b.press("Replay all")
	b.sees("Replay 1 delivery?")
	b.sees("dead_letter")
	b.shoot("confirm")
	b.press("Yes, replay 1")
	b.sees("1 of 1")
	s.await(6)

	b.press("Endpoints")
	b.press("Orders")
	b.press("Switch off")
	b.sees("Switch on")
	tn.publish("order.paid", `{"total":500}`)
	b.fill("since", time.Now().UTC().Add(-time.Hour).Format("2006-01-02T15:04"))
	b.press("Backfill")
	b.sees("The endpoint is switched off")
	b.press("Yes, backfill 1")
	b.sees("Completed")
	b.press("Deliveries")
	b.sees("Waiting: endpoint off")
	b.press("Endpoints")
	b.press("Orders")
	b.press("Rotate")
	b.sees("The previous secret signs too")
	b.shoot("endpoint")
	b.press("Switch on")
	b.sees("Switch off")
	b.press("Send a test")
	b.sees("Succeeded")
	b.press("Overview")
	b.until(`document.querySelector("rect.good[height]:not([height='0.00'])")`)
	b.shoot("overview")
	b.press("API reference")
	b.sees("/webhooks/events/batch")
	b.shoot("reference")
}

func TestAPollEndpointAndABankInABrowser(t *testing.T) {
	tn, b := begin(t), newBrowser(t)
	query := "?tenant=" + tn.Tenant
	b.signIn(tn, "/console/new-endpoint"+query)
	for name, value := range map[string]string{"url": "typed before the kind was chosen", "kind": "poll", "id": "warehouse", "profile": "svix", "signing": "ed25519"} {
		b.fill(name, value)
	}
	b.until(`!document.getElementById("url").checkVisibility() && !document.getElementById("tls.ca").checkVisibility()`)
	b.press("Create the endpoint")
	b.press("Go to the endpoint")
	b.sees("recapito listen --poll warehouse")
	before := tn.state("warehouse")
	b.sees(*before.PublicKey)
	b.shoot("poll-endpoint")
	b.press("Edit")
	b.until(`!document.getElementById("url").checkVisibility()`)
	b.shoot("poll-form")
	b.press("Save")
	b.sees("Saved.")
	require.Equal(t, before.EndpointSettings, tn.state("warehouse").EndpointSettings)
	require.Equal(t, before.PublicKey, tn.state("warehouse").PublicKey)

	soon := must(stack.NewCertificate("soon", nil, time.Now().AddDate(0, 0, 20)))(t)
	bank := tn.endpoint("https://127.0.0.1:1/hooks", tlsSettings(t, soon, soon), `"successStatuses":[302]`, `"events":["none"]`)
	b.do(chromedp.Navigate(tn.URL + "/console/endpoints/" + bank.ID + "/edit" + query))
	b.shoot("bank-form")
	b.press("Save")
	b.sees("client certificate expires on")
	b.shoot("bank")
	require.Equal(t, bank.EndpointSettings, tn.state(bank.ID).EndpointSettings)
	b.press("Endpoints")
	b.sees("Polled by its receiver")
	b.shoot("expiring")
}

func TestAsynqmonInABrowser(t *testing.T) {
	t.Parallel()
	tn, b, s := deploySplit(t, 2, nil).tenant(t), newBrowser(t), failingSink(t, 500)
	endpoint := tn.endpoint(s.URL, oneAttempt)
	tn.flood(6)
	tn.awaitFigure("archived", 6)
	b.signIn(tn, "/console/")
	b.press("Queue")
	b.press("mc:webhook-delivery")
	b.press("Archived")
	b.sees("HTTP_STATUS: the receiver answered 500")
	b.sees(endpoint.ID)
	b.sees("6 unresolved in the dead letter")
	b.shoot("asynqmon")

	s.status.Store(200)
	rows := func(count int) {
		tn.awaitFigure("archived", int64(count))
		b.do(chromedp.Reload())
		b.until(fmt.Sprintf(`document.querySelectorAll("tbody [type=checkbox]").length === %d`, count))
	}
	onRow := func(button string) {
		b.until(`document.querySelector("tbody tr:has([type=checkbox]) td:last-child")
			?.dispatchEvent(new MouseEvent("mouseover", {bubbles: true})) && document.querySelector("tbody [title=Run]")`)
		b.until(`setTimeout(() => document.querySelector("tbody [title=` + button + `]").click())`)
	}
	onRow("Delete")
	rows(5)
	onRow("Run")
	rows(4)
	b.until(`[...document.querySelectorAll("tbody [type=checkbox]")].slice(0, 2).map(box => box.click()).length`)
	b.until(`document.querySelector("[title=Run]") && setTimeout(() => document.querySelector("[title=Run]").click())`)
	rows(2)
	b.until(`setTimeout(() => document.querySelector("[title='More Actions']").click())`)
	b.until(`[...document.querySelectorAll("[role=menuitem]")].filter(item => item.textContent === "Run All").map(item => setTimeout(() => item.click())).length`)
	eventually(t, "five successes", func() bool { return len(tn.log(wire.DeliveryQuery{Status: wire.Succeeded})) == 5 })
	require.Len(t, s.got(), 11)

	tn.call("POST", queueAPI+":pause", "").is(204)
	tn.flood(500)
	b.sees("Paused. Deliveries: 500 waiting")
	b.do(chromedp.Navigate(tn.URL + "/queues/queues/mc:webhook-delivery?status=pending"))
	b.sees("Deliveries: 500 waiting")
	b.until(`setTimeout(() => document.querySelector("[title='More Actions']").click())`)
	b.until(`[...document.querySelectorAll("[role=menuitem]")].filter(item => item.textContent === "Delete All").map(item => setTimeout(() => item.click())).length`)
	eventually(t, "the refusal to be shown", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return len(b.dialogs) == 2 && strings.Contains(b.dialogs[1], "POST /webhooks/deliveries/cancel")
	})
	require.Equal(t, "Send every tenant's dead letters again? There are 2.", b.dialogs[0])
}

func TestAnIncidentInABrowser(t *testing.T) {
	t.Parallel()
	d, b, s := deploySplit(t, 2, nil), newBrowser(t), failingSink(t, 503)
	tn := d.tenant(t)
	query := "?tenant=" + tn.Tenant
	endpoint := tn.endpoint(s.URL, oneAttempt, `"description":"Orders"`)
	tn.endpoint(unusedURL, `"events":["invoice.*"]`)
	b.signIn(tn, "/console/endpoints/"+endpoint.ID+query)
	b.sees("Healthy")
	tn.flood(30, func(i int, e *wire.NewEvent) { e.Labels = map[string]string{"user": fmt.Sprint("u", i%10)} })
	b.sees("30 in the dead letter")
	b.sees("Failing")
	b.shoot("outage")

	s.status.Store(200)
	b.press("Recover")
	b.press("Yes, recover 30")
	b.sees("30 of 30 deliveries")
	tn.drained(endpoint.ID)
	require.Len(t, tn.log(wire.DeliveryQuery{Status: wire.Succeeded}), 30)

	b.press("Events")
	b.press("user:u7")
	b.until(`document.querySelectorAll("tbody tr").length === 3`)
	b.shoot("events")
	b.press("Erase…")
	b.press("Yes, erase 3")
	b.sees("3 of 3 events")
	require.Empty(t, all(t, tn.FindEvents(t.Context(), wire.EventQuery{Labels: []string{"user:u7"}})))

	bad := tn.publish("order.paid", "1", `"deliverAt":"2100-01-01T00:00:00Z"`)
	b.press("Events")
	b.until(`location.pathname.endsWith("/events")`) // the page before has the same field
	b.do(chromedp.SendKeys(`[name="id"]`, bad.ID+"\r"))
	b.sees("It did not ask for this type.")
	b.shoot("event-skipped")
	b.press("Recall")
	b.sees("Recalled. It is never sent again.")
	require.Equal(t, wire.Cancelled, tn.delivery(bad.Deliveries[0].ID).Status)

	tn.patch(endpoint.ID, `"timeoutMs":2000,"headers":{"X-Key":"value"}`)
	b.do(chromedp.Navigate(tn.URL + "/console/endpoints/" + endpoint.ID + "/history" + query))
	b.sees("10000 → 2000")
	b.shoot("history")
}

func TestALiveListInABrowser(t *testing.T) {
	t.Parallel()
	d, b := deploy(t, nil), newBrowser(t)
	tn := d.tenant(t)
	tn.endpoint(failingSink(t, 500).URL, oneAttempt)
	labels := `"labels":{"a":"1","b":"2"}`
	first := tn.ends(tn.send(labels), wire.DeadLetter)
	must(chromedp.Call(b.ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Kathmandu"}))(t)
	minute := first.CreatedAt.Std().UTC().Truncate(time.Minute)
	b.signIn(tn, "/console/deliveries?tenant="+tn.Tenant+"&label=a:1&label=b:2&eventId="+first.EventID+"&since="+minute.Format("2006-01-02T15:04Z"))

	// The filters are in the zone of the rows, and a shared address keeps them all.
	local := minute.Add(5*time.Hour + 45*time.Minute)
	b.sees(local.Format("15:04:"))
	b.until(fmt.Sprintf(`document.querySelector("[name=since]").value === %q`, local.Format("2006-01-02T15:04")))
	b.fill("until", local.Format("2006-01-02T15:04"))
	b.press("Filter")
	b.until(`location.search.includes("until=")`)
	b.until(fmt.Sprintf(`(q => q.get("tenant") === %q && q.get("eventId") && q.getAll("label").filter(Boolean).length === 2 && Date.parse(q.get("since")) === %d)(new URLSearchParams(location.search))`,
		tn.Tenant, minute.UnixMilli()))
	b.sees(first.ID)

	b.press("Clear")
	b.until(`!location.search.includes("until=")`)
	point := func(x, y float64) { b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y)) }
	point(700, must(chromedp.Run(b.ctx, chromedp.Evaluate[float64](`document.querySelector("tbody tr").getBoundingClientRect().top + 10`)))(t))
	second := tn.send()
	b.sees("Updates wait while the pointer is on the list")
	b.until(`document.querySelectorAll("tbody tr").length === 1`)
	point(5, 5)
	b.sees(second)

	require.Zero(t, d.Stop())
	b.sees("Not up to date")
	require.NoError(t, d.Start())
	b.sees(tn.send())
	b.sees("Live")
}
