package e2e

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

// A catalogue is for a whole deployment, so these tests have their own.

const orderSchema = `{"type":"object","required":["total"],"properties":{"total":{"type":"integer","description":"In cents."},
	"lines":{"type":"array","items":{"$ref":"#/$defs/line"}}},"$defs":{"line":{"type":"object","properties":{"price":{"type":"number"}}}}}`

func (tn *tenant) describe(name, fields string) answer {
	return tn.call("PUT", "/event-types/"+name, `{"description":"About `+name+`.",`+fields+`}`)
}

func TestAnEnforcedSchemaRefusesDataThatDoesNotFit(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	tn, s := d.tenant(t), newSink(t)
	require.Empty(t, tn.endpoint(s.URL, `"id":"e"`, `"events":["order.piad"]`).Warnings, "there is no catalogue yet")
	tn.describe("order.paid", `"schema":`+orderSchema+`,"example":{"total":"1"}`).refuses(400, "example.total")
	tn.describe("order.paid", `"schema":`+orderSchema+`,"example":{"total":1}`).is(200)
	tn.describe("invoice.sent", `"deprecated":true`).is(200)
	early := `{"type":"order.paid","data":{},"idempotencyKey":"k"}`
	accepted := tn.call("POST", "/webhooks/events", early).is(202).body

	tn.describe("order.paid", `"schema":`+orderSchema+`,"example":{"total":1},"enforce":true`).is(200)
	for range 2 {
		tn.call("POST", "/webhooks/events", `{"type":"Order.Paid","data":{"total":1,"lines":[{},{"price":"2"}]}}`).refuses(400, "data.lines[1].price")
		require.Zero(t, d.Stop())
		require.NoError(t, d.Start())
	}
	require.Equal(t, accepted, tn.call("POST", "/webhooks/events", early).is(202).body, "a repeat gets its first answer")
	tn.call("POST", "/webhooks/events/batch", `{"events":[{"type":"order.paid","data":{"total":1}},{"type":"order.paid","data":{}}]}`).refuses(400, "events[1].data")
	require.Len(t, all(t, tn.FindEvents(t.Context(), wire.EventQuery{})), 1)
	tn.publish("order.paid", `{"total":1}`)
	tn.publish("undescribed", "1")

	warnings := gjson.Get(tn.call("PATCH", "/webhooks/endpoints/e", `{"events":["order.piad","invoice.sent","order.*","webhook.dead_letter"]}`).is(200).body, "warnings")
	require.JSONEq(t, `["order.piad matches no known event type; the nearest is order.paid","invoice.sent is deprecated"]`, warnings.Raw)
	tn.call("POST", "/webhooks/endpoints/e/test", `{"type":"order.piad"}`).refuses(400, "the nearest is order.paid")
	require.True(t, tn.ends(must(tn.SendExample(t.Context(), "e", "order.paid"))(t).Deliveries[0].ID, wire.Succeeded).IsTest)
	example := s.await(1)[0]
	require.Equal(t, []string{"order.paid", `{"total":1}`, "true"}, []string{example.field("type").Str, example.field("data").Raw, example.Header.Get(wire.TestHeader)})

	tn.call("DELETE", "/event-types/order.paid", "").is(204)
	tn.publish("order.paid", "{}")
}

func TestASchemaPastALimitIsRefusedAndNothingIsFetched(t *testing.T) {
	t.Parallel()
	tn, s := deploy(t, nil).tenant(t), newSink(t)
	doubling := `{"$ref":"#/$defs/0","$defs":{"40":{}`
	for i := range 40 {
		doubling += fmt.Sprintf(`,"%d":{"allOf":[{"$ref":"#/$defs/%d"},{"$ref":"#/$defs/%[2]d"}]}`, i, i+1)
	}
	for _, schema := range []string{
		`{"title":"` + strings.Repeat("x", 64<<10) + `"}`, strings.Repeat(`{"not":`, 41) + "{}" + strings.Repeat("}", 41), doubling + "}}", `{"$ref":"#"}`,
		`{"$ref":"` + s.URL + `/schema.json"}`, `{"$ref":"file://` + writeFile(t, "schema.json", "{}") + `"}`, `{"type":"integr"}`,
	} {
		refusal := tn.describe("a", `"schema":`+schema)
		require.Contains(t, []int{400, 413}, refusal.status, "%.80s", schema)
		require.Contains(t, refusal.body, "schema")
	}
	require.Empty(t, s.got())
	tn.call("GET", "/event-types/a", "").is(404)
}

func TestAPlatformKeyHasItsScopesInEveryTenantAndNoMore(t *testing.T) {
	t.Parallel()
	tn := deploy(t, nil).tenant(t)
	platform := func(scopes ...wire.Scope) *tenant {
		return tn.as(tn.as(tn.Key, "*").withScopes(scopes...).Key, tn.Tenant)
	}
	tn.call("POST", "/keys", `{"name":"a","scopes":["event-types:manage"]}`).refuses(400, "platform key")
	platform(wire.ScopeEventTypes).describe("a", `"example":1`).is(200)
	platform(wire.ScopeMetrics).call("GET", "/metrics", "").is(200)
	tn.withScopes(wire.ScopePublish).call("GET", "/event-types/a", "").is(200)

	backend := platform(wire.Scopes...)
	backend.endpoint(unusedURL)
	require.Empty(t, all(t, backend.as(backend.Key, "other").Endpoints(t.Context())))
	require.Len(t, all(t, tn.Endpoints(t.Context())), 1)
	backend.describe("a", `"example":2`).is(403)
	for _, path := range []string{"/keys", "/tenants", "/metrics", "/queues/api/queues"} {
		backend.call("GET", path, "").is(403)
	}
	session{nobody: tn.as("", "")}.post("/console/sign-in", url.Values{"key": {backend.Key}}).is(401)
	portal, _ := backend.portal()
	portal.as(portal.Key, "other").call("GET", "/webhooks/endpoints", "").is(403)
}

func TestApplyingAFolderOfEventTypes(t *testing.T) {
	t.Parallel()
	tn, folder := deploy(t, nil).tenant(t), t.TempDir()
	term := terminal{tn, newStack(t), stack.Settings{"URL": tn.URL, "ADMIN_KEY": tn.Key, "$GORACE": "atexit_sleep_ms=0"}}
	save := func(name, text string) {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	names := func() string { return gjson.Get(tn.call("GET", "/event-types", "").body, "data.#.name").Raw }
	tn.describe("old", `"example":1`).is(200)
	save("order.paid.json", "\ufeff{\r\n\"description\":\"Paid.\",\r\n\"schema\":"+orderSchema+"}\r\n")
	save("order.sent.json", `{"description":"Sent.","schema":{"type":"string"},"example":1}`)
	require.Contains(t, term.run(1, "event-types", "apply", folder), "order.sent.json")
	save("order.sent.json", `{"description":"Sent."}`)
	linked := filepath.Join(folder, "linked")
	require.NoError(t, os.Symlink(t.TempDir(), linked))
	require.Contains(t, term.run(1, "event-types", "apply", folder, "--prune"), "a link to a folder")
	require.NoError(t, os.Remove(linked))
	term.run(0, "event-types", "apply", folder, "--prune", "--dry-run")
	require.JSONEq(t, `["old"]`, names())

	term.run(0, "event-types", "apply", folder)
	require.JSONEq(t, `["old","order.paid","order.sent"]`, names())
	first := tn.call("GET", "/event-types/order.paid", "").body
	term.run(0, "event-types", "apply", folder, "--prune")
	require.JSONEq(t, `["order.paid","order.sent"]`, names())
	require.Equal(t, first, tn.call("GET", "/event-types/order.paid", "").body, "what has not changed is not written")
	require.Contains(t, term.run(0, "event-types"), "Paid.")
}

func TestTheConsoleManagesTheCatalogueAndKeepsItsTextAsText(t *testing.T) {
	t.Parallel()
	tn, quoted := deploy(t, nil).tenant(t), strings.ReplaceAll(markup, `"`, `\"`)
	admin := signIn(tn)
	blank := admin.form("/console/edit-event-type", "/edit-event-type")
	require.Len(t, blank.with("name", "a.*", "schema", `{"type":"string"}`, "example", "1").refused(400).problems, 3)
	form := blank.with("name", "order.<b>", "description", markup, "example", `"`+quoted+`"`, "schema", `{"properties":{"`+quoted+`":{"description":"`+quoted+`"}}}`)
	page := form.send().is(303).header.Get("Location")
	require.Contains(t, form.with("once", "again").refused(409).problems["name"], "already")

	edit := admin.form("/console/edit-event-type?name=order.%3Cb%3E", "/edit-event-type")
	edit.with("enforce", "on").send().is(303)
	edit.with("example", "{}").send().is(303)
	require.Equal(t, `[true,{}]`, gjson.Get(tn.call("GET", "/event-types/order.%3Cb%3E", "").body, "[enforce,example]").Raw)

	_, customer := tn.portal()
	create := customer.form("/console/new-endpoint", "/new-endpoint").with("url", unusedURL)
	require.Contains(t, create.refused(400).problems["events"], "Tick")
	require.Contains(t, create.with("events", "order.c").send().is(200).body, "the nearest is order.&lt;b&gt;")
	pages, _ := crawl(t, customer)
	for path, body := range pages {
		require.NotRegexp(t, `<img src=x|order\.<b>`, body, path)
	}
	customer.get("/console/edit-event-type").is(404)
	signIn(tn.withScopes(wire.ScopeManage)).post("/console/delete-event-type?name=a&tenant="+tn.Tenant, nil).is(403)
	admin.form(page, "/delete-event-type").send().is(303)
	admin.get(page).is(404)
}
