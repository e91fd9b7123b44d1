package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/recapito-dev/recapito/wire"
)

func TestAnEventSaysWhyItPassedEachEndpointByAtTheTime(t *testing.T) {
	tn := begin(t)
	for id, settings := range map[string]string{
		"wants": `"filter":"data.total > 1"`, "type": `"events":["invoice.*"]`, "filter": `"filter":"data.total > 500"`,
		"filter_error": `"filter":"data.missing > 1"`, "endpoint_off": `"isActive":false`,
	} {
		tn.endpoint(newSink(t).URL, `"id":"`+id+`"`, settings)
	}
	tn.endpoint(unusedURL, `"id":"gone-before"`)
	require.NoError(t, tn.DeleteEndpoint(t.Context(), "gone-before"))
	event := tn.publish("order.paid", `{"total":120}`)
	check := func() {
		t.Helper()
		skipped := must(tn.Event(t.Context(), event.ID))(t).Skipped
		require.Len(t, skipped, 4)
		for _, skip := range skipped {
			require.EqualValues(t, skip.EndpointID, skip.Reason)
		}
	}
	check()
	require.Equal(t, "the filter gave false", must(tn.DryRunStored(t.Context(), "filter", event.ID))(t).Reason)

	for _, id := range []string{"type", "filter", "endpoint_off"} {
		tn.patch(id, `"events":["other"]`)
		tn.patch(id, `"events":null,"filter":null,"isActive":true`)
	}
	tn.patch("wants", `"isActive":false`)
	require.NoError(t, tn.DeleteEndpoint(t.Context(), "filter_error"))
	tn.endpoint(unusedURL, `"events":["none"]`)
	check()
	require.True(t, must(tn.DryRunStored(t.Context(), "filter", event.ID))(t).Matches)

	console := signIn(tn)
	page := console.get(console.get("/console/deliveries?id=+" + event.ID).is(303).header.Get("Location")).is(200).body
	for _, words := range []string{"did not ask for this type", "was switched off", "filter turned the event away", "could not be evaluated", event.Deliveries[0].ID} {
		require.Contains(t, page, words)
	}
	require.Contains(t, console.get("/console/deliveries?id=evt_mistyped").is(404).body, "mistyped, was never published")
	require.Contains(t, console.get("/console/endpoints/filter?tenant="+tn.Tenant+"&sample="+event.ID).is(200).body, "It matches")
}

func TestTheListOfEventsHasFilters(t *testing.T) {
	tn := begin(t)
	tn.flood(30, func(i int, e *wire.NewEvent) {
		if e.Labels = map[string]string{"half": fmt.Sprint(i % 2), "third": fmt.Sprint(i % 3)}; i < 10 {
			e.Type = "Invoice.Sent"
		}
	})
	events := all(t, tn.Events(t.Context()))
	for query, want := range map[string]int{
		"type=invoice.sent": 10, "type=never": 0, "label=half:0": 15, "label=half:0&label=third:0": 5, "label=half:1&type=order.paid": 10,
		"since=" + events[29].CreatedAt.String() + "&until=" + events[0].CreatedAt.String(): 30, "until=2020-01-01T00:00Z": 0,
	} {
		require.Len(t, decode[wire.Page[wire.Event]](tn.call("GET", "/webhooks/events?limit=200&"+query, "").is(200)).Data, want, query)
	}
	require.Len(t, all(t, tn.FindEvents(t.Context(), wire.EventQuery{Labels: []string{"half:0"}, Limit: 4})), 15)
	tn.call("GET", "/webhooks/events?type=order.*", "").refuses(400, "type")
}

func TestAnEndpointsHistorySaysWhoChangedWhat(t *testing.T) {
	tn := begin(t)
	key := must(tn.CreateKey(t.Context(), wire.NewKey{Name: "deploy", Scopes: []wire.Scope{wire.ScopeManage}}))(t)
	endpoint := tn.endpoint(failingSink(t, 410).URL, profile("standard"), `"auth":{"type":"bearer","token":"first-token"}`)
	tn.as(key.Key, "").patch(endpoint.ID, `"timeoutMs":2000,"auth":{"type":"bearer","token":"second-token"},"headers":{"X-Key":"a-header-value"}`)
	tn.patch(endpoint.ID, `"timeoutMs":2000,"auth":{"type":"bearer","token":"********"}`)
	rotated := must(tn.RotateSecret(t.Context(), endpoint.ID, wire.Rotation{}))(t)
	tn.ends(tn.send(), wire.DeadLetter)
	require.NoError(t, tn.DeleteEndpoint(t.Context(), endpoint.ID))

	path := "/webhooks/endpoints/" + endpoint.ID + "/history"
	history := tn.call("GET", path, "").is(200).body
	require.JSONEq(t, `[["deleted","admin",[]],["edited","recapito",["disabledReason","isActive"]],["edited","admin",["previousSecret","secret"]],
		["edited","deploy",["auth","headers","timeoutMs"]]]`, gjson.Get(history, `data.#(action!="created")#.[action,keyName,fields.#.field]`).Raw)
	require.JSONEq(t, `[`+strconv.Quote(key.ID)+`,{"field":"timeoutMs","from":15000,"to":2000}]`, gjson.Get(history, "data.3.[keyId,fields.2]").Raw)
	page := signIn(tn).get("/console" + strings.TrimPrefix(path, "/webhooks") + "?tenant=" + tn.Tenant).is(200).body
	require.Contains(t, page, "Edited by deploy")
	for _, secret := range []string{"first-token", "second-token", "a-header-value", endpoint.Secret, rotated.Secret} {
		require.NotContains(t, history+page, secret)
	}
	next := gjson.Get(tn.call("GET", path+"?limit=4", "").body, "nextCursor").Str
	require.Equal(t, `["created"]`, gjson.Get(tn.call("GET", path+"?cursor="+next, "").body, "data.#.action").Raw)
	shared.tenant(t).call("GET", path, "").is(404)
}
