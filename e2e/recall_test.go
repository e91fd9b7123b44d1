package e2e

import (
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

func TestARecalledEventIsNeverSentAgain(t *testing.T) {
	tn, held := begin(t), heldSink(t)
	start := wire.Time(time.Now().Add(-time.Minute))
	got, slow := tn.endpoint(newSink(t).URL), tn.endpoint(held.URL, longTimeout)
	tn.endpoint(failingSink(t, 500).URL, oneAttempt)
	tn.endpoint(failingSink(t, 500).URL, longWait)
	event := tn.publish("price.changed", "1", `"id":"bad"`)
	for _, i := range []int{0, 2, 3} {
		tn.attempted(event.Deliveries[i].ID, 1)
	}
	held.await(1)

	link := must(tn.CreatePortalLink(t.Context(), wire.NewPortalLink{}))(t)
	_, token, _ := strings.Cut(link.URL, "token=")
	tn.as(token, "").call("POST", "/webhooks/events/bad/recall", "").refuses(403, "portal link")
	tn.as(token, "").call("POST", "/webhooks/events/erase", `{"type":"price.changed"}`).refuses(403, "portal link")
	shared.tenant(t).call("POST", "/webhooks/events/bad/recall", "").refuses(404, "bad")

	require.Equal(t, wire.Recall{Cancelled: 2, DeliveredTo: []string{got.ID}, InFlightTo: []string{slow.ID}}, must(tn.Recall(t.Context(), "bad"))(t))
	held.open()
	tn.attempted(event.Deliveries[1].ID, 1)
	require.ElementsMatch(t, []string{got.ID, slow.ID}, must(tn.Recall(t.Context(), "bad"))(t).DeliveredTo)
	for _, ref := range event.Deliveries {
		require.Equal(t, wire.Recalled, *tn.delivery(ref.ID).Resolution)
		tn.call("POST", "/webhooks/deliveries/"+ref.ID+"/retry", "").refuses(409, "recalled")
		tn.call("POST", "/webhooks/deliveries/"+ref.ID+"/replay", "").refuses(409, "recalled")
	}
	for _, status := range wire.Statuses {
		require.Zero(t, must(tn.ReplayAll(t.Context(), wire.Selection{Status: status}))(t).Count)
		require.Zero(t, must(tn.RetryAll(t.Context(), wire.Selection{Status: status}))(t).Count)
	}
	require.Zero(t, tn.finish(tn.Backfill(t.Context(), tn.endpoint(unusedURL).ID, wire.Backfill{Since: start})).Done)
	require.Equal(t, event, tn.publish("price.changed", "1", `"id":"bad"`))
	require.Len(t, tn.log(wire.DeliveryQuery{}), 4)
}

func TestRecallInAllTenants(t *testing.T) {
	first, second := begin(t), shared.tenant(t)
	everyone, id, later := first.as(first.Key, "*"), "bad-"+first.Tenant, `"deliverAt":"2100-01-01T00:00:00Z"`
	for _, tn := range []*tenant{first, second} {
		tn.endpoint(unusedURL)
		tn.publish("a", "1", later, `"id":"`+id+`"`)
		tn.publish(first.Tenant, "1", later)
		tn.publish("kept", "1", later)
	}
	everyone.call("GET", "/webhooks/events/"+id, "").refuses(409, "2 tenants")
	require.Contains(t, signIn(first).get("/console/events/"+id).is(200).body, second.Tenant)
	require.Equal(t, 2, must(everyone.Recall(t.Context(), id))(t).Cancelled)
	reached := shared.tenant(t)
	reached.endpoint(newSink(t).URL, `"id":"orders"`)
	reached.ends(reached.send(`"id":"`+id+`"`), wire.Succeeded)
	require.JSONEq(t, `[{"tenantId":"`+reached.Tenant+`","deliveredTo":["orders"],"inFlightTo":[]}]`,
		gjson.Get(everyone.call("POST", "/webhooks/events/"+id+"/recall", "").body, "tenants").Raw)
	listed := all(t, everyone.FindEvents(t.Context(), wire.EventQuery{Type: first.Tenant, Limit: 1}))
	require.Equal(t, []string{second.Tenant, first.Tenant}, []string{listed[0].TenantID, listed[1].TenantID})
	everyone.call("POST", "/webhooks/events/recall", `{"dryRun":true,"label":[]}`).refuses(400, "empty")
	require.Equal(t, 2, everyone.finish(everyone.RecallAll(t.Context(), wire.EventSelection{Type: strings.ToLower(first.Tenant)})).Done)
	for _, tn := range []*tenant{first, second} {
		left := tn.log(wire.DeliveryQuery{Status: wire.Pending})
		require.Len(t, left, 1)
		require.Equal(t, "kept", left[0].Event)
	}
}

// tables returns every value of every row.
func (d *deployment) tables(t *testing.T) string {
	t.Helper()
	db, listing := d.sql(t), "SELECT name FROM sqlite_master WHERE type = 'table'"
	if storeName == "postgres" {
		listing = "SELECT tablename FROM pg_tables WHERE schemaname = 'recapito'"
	}
	values := func(query string) (values []string) {
		rows := must(db.Query(query))(t)
		defer rows.Close()
		for rows.Next() {
			row := make([]any, len(must(rows.Columns())(t)))
			for i := range row {
				row[i] = new(sql.NullString)
			}
			require.NoError(t, rows.Scan(row...))
			for _, value := range row {
				values = append(values, value.(*sql.NullString).String)
			}
		}
		require.NoError(t, rows.Err())
		return values
	}
	var text []string
	for _, table := range values(listing) {
		text = append(text, values("SELECT * FROM "+table)...)
	}
	return strings.Join(text, "\n")
}

func TestAnErasedEventIsInNoTable(t *testing.T) {
	t.Parallel()
	const private = "Zq7xK2mW9"
	d := deploy(t, stack.Settings{"OPERATOR_TENANT": "ops"})
	tn, notices := d.tenant(t), newSink(t)
	echo := func(status int) func(http.ResponseWriter, hit) {
		return func(w http.ResponseWriter, h hit) {
			w.Header().Set("Location", "/"+h.field("data.name").Str)
			w.WriteHeader(status)
			_, _ = io.WriteString(w, h.body)
		}
	}
	held := heldSink(t, echo(200))
	tn.endpoint(newSink(t, echo(302)).URL, oneAttempt)
	tn.endpoint(newSink(t, echo(302)).URL, longWait, `"ordered":true`)
	tn.endpoint(newSink(t, echo(200)).URL)
	tn.endpoint(held.URL, longTimeout)
	filtered := tn.endpoint(unusedURL, `"filter":"data.name == 'kept' ? false : data[data.name] == 1"`)
	tn.endpoint(notices.URL, `"events":["webhook.dead_letter"]`)
	tn.as(tn.Key, "ops").endpoint(notices.URL, `"events":["webhook.dead_letter"]`)
	publish := func() wire.Accepted {
		return tn.publish("a", `{"name":"`+private+`"}`, `"id":"one"`, `"labels":{"user":"`+private+`"}`, `"orderingKey":"`+private+`"`)
	}
	event := publish()
	for _, ref := range event.Deliveries[:3] {
		tn.attempted(ref.ID, 1)
	}
	replayPath := "/webhooks/deliveries/" + event.Deliveries[2].ID + "/replay"
	replay := decode[wire.Delivery](tn.call("POST", replayPath, "", "Idempotency-Key", "k").is(202))
	tn.ends(replay.ID, wire.Succeeded)
	notices.await(2)
	held.await(1)
	require.Contains(t, *tn.state(filtered.ID).LastFilterError, private)
	require.Contains(t, d.tables(t), private)
	kept := tn.publish("a", `{"name":"kept"}`, `"labels":{"user":"other"}`)

	tn.call("DELETE", "/webhooks/events/one", "").is(204)
	held.open()
	require.Equal(t, wire.Succeeded, tn.attempted(event.Deliveries[3].ID, 1).Status)
	require.Equal(t, event, publish(), "a repeat of the publish does not bring it back")
	require.NotContains(t, d.tables(t), private)
	require.NotContains(t, tn.call("POST", replayPath, "", "Idempotency-Key", "k").is(202).body, private)
	require.NotContains(t, tn.call("GET", queueAPI+"/archived_tasks", "").body, private)
	require.Equal(t, "null", string(tn.delivery(replay.ID).Payload))
	erased := must(tn.Event(t.Context(), "one"))(t)
	require.Equal(t, []any{"null", 5, false}, []any{string(erased.Data), len(erased.Deliveries), erased.ErasedAt.IsZero()})
	require.Contains(t, string(tn.ends(kept.Deliveries[2].ID, wire.Succeeded).Payload), "kept")
	tn.call("DELETE", "/webhooks/events/one", "").is(204)
}

func TestErasingHoldsAgainstReplaysAndABackfillAtTheSameMoment(t *testing.T) {
	const total = 1500
	tn, s := begin(t), failingSink(t, 500)
	start := wire.Time(time.Now().Add(-time.Minute))
	endpoint := tn.endpoint(s.URL, oneAttempt)
	tn.flood(total, func(i int, e *wire.NewEvent) { e.Labels = map[string]string{"user": fmt.Sprint("u", min(i%50, 1))} })
	tn.drained(endpoint.ID)
	tn.patch(endpoint.ID, `"isActive":false`)
	late := tn.endpoint(s.URL, `"isActive":false`)
	dead := tn.log(wire.DeliveryQuery{Labels: []string{"user:u1"}})

	// The admin's job runs beside the tenant's, and single replays beside both.
	var replaying sync.WaitGroup
	for part := range slices.Chunk(dead[:200], 50) {
		replaying.Go(func() {
			for _, d := range part {
				if _, err := tn.Replay(t.Context(), d.ID); err != nil {
					assert.ErrorContains(t, err, "recalled")
				}
			}
		})
	}
	everyone := tn.as(tn.Key, "*")
	backfill := must(tn.Backfill(t.Context(), late.ID, wire.Backfill{Since: start}))(t)
	replays := must(everyone.ReplayAll(t.Context(), wire.Selection{EndpointID: endpoint.ID}))(t)
	require.Equal(t, total/50*49, tn.finish(tn.EraseAll(t.Context(), wire.EventSelection{Labels: []string{"user:u1"}})).Done)
	replaying.Wait()
	tn.finish(backfill, nil)
	everyone.finish(replays, nil)

	waiting := tn.log(wire.DeliveryQuery{Status: wire.Pending})
	require.Len(t, waiting, 2*total/50)
	for _, d := range waiting {
		require.Equal(t, "u0", d.Labels["user"])
	}
	require.Empty(t, tn.log(wire.DeliveryQuery{Labels: []string{"user:u1"}}))
	require.Empty(t, all(t, tn.FindEvents(t.Context(), wire.EventQuery{Labels: []string{"user:u1"}})))
}

func TestErasingByLabelLeavesNoTraceAndStopsNoOperatorsNotice(t *testing.T) {
	t.Parallel()
	const private = "Zq7xK2mW9"
	d := deploy(t, stack.Settings{"OPERATOR_TENANT": "ops", "FAILING_AFTER": "200ms"})
	tn, notices, outages := d.tenant(t), failingSink(t, 503), newSink(t)
	ops := tn.as(tn.Key, "ops")
	notHTTP := newSink(t, func(w http.ResponseWriter, h hit) {
		if conn, _, err := http.NewResponseController(w).Hijack(); assert.NoError(t, err) {
			fmt.Fprintf(conn, "error:%s\r\n\r\n", h.field("data").Str)
			conn.Close()
		}
	})
	tn.endpoint(notHTTP.URL, oneAttempt)
	tn.endpoint(outages.URL, wantsOutages)
	tn.endpoint(notices.URL, `"events":["webhook.dead_letter"]`, longWait)
	ops.endpoint(notices.URL, `"events":["webhook.dead_letter"]`, longWait)
	id := tn.publish("a", `"`+private+`"`, `"labels":{"user":"`+private+`"}`).Deliveries[0].ID
	require.Contains(t, *tn.ends(id, wire.DeadLetter).ErrorMessage, private)
	notices.await(2)
	outages.await(2)

	selection := wire.EventSelection{Labels: []string{"user:" + private}, DryRun: true}
	require.Equal(t, 2, must(tn.EraseAll(t.Context(), selection))(t).Count, "the event, and its dead letter's notice")
	selection.DryRun = false
	require.Equal(t, 2, tn.finish(tn.EraseAll(t.Context(), selection)).Done)
	require.NotContains(t, d.tables(t), private)
	require.Len(t, ops.log(wire.DeliveryQuery{Status: wire.Retrying}), 1)
}

func TestErasingTakesAFilterErrorThatNamesNoEvent(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	owner, other := d.tenant(t), d.tenant(t)
	for _, tn := range []*tenant{owner, other} {
		tn.endpoint(unusedURL, `"id":"e"`, `"filter":"data[data.name] == 1"`)
		tn.publish("a", `{"name":"private"}`, `"id":"one"`)
	}
	must(d.sql(t).Exec("UPDATE filter_errors SET last_event = NULL"))(t) // as schema 1 left them
	owner.call("DELETE", "/webhooks/events/one", "").is(204)
	require.NotContains(t, *owner.state("e").LastFilterError, "private")
	require.Contains(t, *other.state("e").LastFilterError, "private")
}

func TestAnEmptyFilterWidensNoSelection(t *testing.T) {
	term := newTerminal(t)
	term.endpoint(failingSink(t, 500).URL, oneAttempt)
	term.ends(term.send(), wire.DeadLetter)
	for field, value := range map[string]string{"endpointId": `""`, "eventId": `" "`, "label": "[]"} {
		term.call("POST", "/webhooks/deliveries/dismiss", `{"`+field+`":`+value+`}`).refuses(400, field+": is empty")
	}
	term.call("POST", "/webhooks/events/erase", `{"type":"","since":"2020-01-01T00:00:00Z"}`).refuses(400, "type: is empty")
	require.Contains(t, term.run(2, "deliveries", "dismiss", "--all", "--endpoint", ""), "--endpoint is empty")
	require.Contains(t, term.run(2, "events", "erase", "--all", "--type", "", "--since", "1h"), "--type is empty")
	require.Contains(t, term.run(0, "deliveries", "dismiss", "--all", "--unresolved"), "dismissed: 1")
}
