package e2e

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

type operation struct {
	method, path string
	Security     []struct{ Key []wire.Scope }
}

// operations reads the OpenAPI file, which is made from the router's own table: a new route is tested at once.
func operations(tn *tenant) (list []operation) {
	file := decode[struct {
		Paths map[string]map[string]operation
	}](tn.as("", "").call("GET", "/openapi.json", "").is(200))
	for path, methods := range file.Paths {
		for method, op := range methods {
			op.method, op.path = strings.ToUpper(method), path
			list = append(list, op)
		}
	}
	require.Greater(tn.t, len(list), 30)
	return list
}

func TestEveryRouteChecksTheKeyTheScopeAndTheTenant(t *testing.T) {
	owner, stranger := begin(t), shared.tenant(t)
	endpoint := owner.endpoint(failingSink(t, 500).URL, longWait)
	delivery := owner.attempted(owner.send(), 1)
	must(owner.PutSecret(t.Context(), "OWNED", "value"))(t)
	ownedIDs := map[string]string{
		"events": delivery.EventID, "endpoints": endpoint.ID, "deliveries": delivery.ID, "secrets": "OWNED", "tenants": owner.Tenant, "event-types": "no.tenants.own",
		"uploads": must(owner.PutUpload(t.Context(), "owned-upload", wire.UploadProgress{FirstLine: "a", Digest: "b"}))(t).ID,
		"jobs":    must(owner.ReplayAll(t.Context(), wire.Selection{DryRun: true}))(t).ID,
		"keys":    must(owner.CreateKey(t.Context(), wire.NewKey{Name: "owned", Scopes: wire.Scopes}))(t).ID,
	}
	lacking := map[wire.Scope]*tenant{
		wire.ScopePoll:    owner.withScopes(wire.ScopePublish, wire.ScopeRead),
		wire.ScopePublish: owner.withScopes(wire.ScopeManage), wire.ScopeRead: owner.withScopes(wire.ScopePublish),
		wire.ScopeManage: owner.withScopes(wire.ScopePublish, wire.ScopeRead), "admin": owner.withScopes(wire.Scopes...),
		wire.ScopeEventTypes: owner.withScopes(wire.Scopes...), wire.ScopeMetrics: owner.withScopes(wire.Scopes...),
	}
	strangerKey := stranger.withScopes(wire.Scopes...)

	var open []string
	for _, op := range operations(owner) {
		if len(op.Security) == 0 {
			open = append(open, op.path)
			continue
		}
		scope, path, body := op.Security[0].Key[0], op.path, "{}"
		before, after, hasID := strings.Cut(strings.Replace(path, "{name}", "{id}", 1), "/{id}")
		if hasID {
			id := ownedIDs[before[strings.LastIndex(before, "/")+1:]]
			require.NotEmpty(t, id, "give %s an id to try", path)
			path = before + "/" + id + after
		}
		owner.as("", owner.Tenant).call(op.method, path, body).refuses(401, "Authorization")
		owner.as("mc_live_unknown-key-of-a-usual-length", owner.Tenant).call(op.method, path, body).refuses(401, "Authorization")
		if scope == "any" { // the catalogue, which is no tenant's
			continue
		}
		lacking[scope].call(op.method, path, body).refuses(403, string(scope))
		for _, named := range []string{owner.Tenant, "*"} {
			strangerKey.as(strangerKey.Key, named).call(op.method, path, body).is(403)
		}
		switch {
		case op.method == "PUT" || before == "/tenants" || before == "/event-types" || op.path == "/metrics": // these name nothing inside a tenant
		case hasID:
			stranger.call(op.method, path, body).is(404)
			if scope != "admin" {
				strangerKey.call(op.method, path, body).is(404)
			}
		case op.method == "GET":
			for _, id := range ownedIDs {
				require.NotContains(t, stranger.call("GET", path, "").is(200).body, id, path)
			}
		}
	}
	require.ElementsMatch(t, []string{"/healthz", "/readyz"}, open)
	for _, filter := range []wire.DeliveryQuery{{EndpointID: endpoint.ID}, {EventID: delivery.EventID}, {Status: wire.Retrying}} {
		require.Empty(t, strangerKey.log(filter))
	}
	require.Equal(t, delivery, owner.delivery(delivery.ID))
	require.Equal(t, endpoint.EndpointSettings, owner.state(endpoint.ID).EndpointSettings)
}

func TestNoHostileIDOrBodyIsAServerError(t *testing.T) {
	tn := begin(t)
	for _, op := range operations(tn) {
		for _, id := range []string{"%00", "%ff", "%27%3B--", strings.Repeat("x", 3000), "00000000-0000-0000-0000-000000000000"} {
			if op.path == "/tenants/{id}" && !strings.HasPrefix(id, "%0") {
				continue // some of these are names that a tenant may have
			}
			path := strings.NewReplacer("{id}", id, "{name}", id).Replace(op.path)
			for _, body := range []string{"null", `{"":`, `"\u0000"`} {
				require.Less(t, tn.call(op.method, path, body).status, 500, "%s %.60s %s", op.method, path, body)
			}
		}
	}
	tn.call("GET", "/webhooks/nothing", "").refuses(404, "/docs")
	tn.call("PUT", "/webhooks/events", "").refuses(405, "method")
}

func TestTenantKeys(t *testing.T) {
	tn := begin(t)
	key := must(tn.CreateKey(t.Context(), wire.NewKey{Name: "checkout", Scopes: []wire.Scope{wire.ScopePublish, wire.ScopeManage}}))(t)
	require.Regexp(t, `^mc_live_\w{32,}$`, key.Key)
	require.NotContains(t, tn.call("GET", "/keys", "").is(200).body, key.Key)
	holder := tn.as(key.Key, "")
	id := holder.publish("a", "1").ID
	require.Equal(t, tn.Tenant, must(tn.as(key.Key, tn.Tenant).Event(t.Context(), id))(t).TenantID)
	require.NoError(t, tn.RevokeKey(t.Context(), key.ID))
	holder.call("GET", "/webhooks/events", "").refuses(401, "revoked")

	imported := wire.NewKey{Name: "old", Scopes: []wire.Scope{wire.ScopePublish}, Key: "kept-from-another-sender-" + tn.Tenant}
	tn.as(must(tn.CreateKey(t.Context(), imported))(t).Key, "").publish("a", "1")
	create := func(members string) answer { return shared.tenant(t).call("POST", "/keys", `{"name":"n",`+members+`}`) }
	create(`"scopes":["events:publish"],"key":"`+imported.Key+`"`).refuses(409, "key")
	create(`"scopes":["events:publish"],"key":"`+stack.AdminKey+`"`).refuses(409, "key")
	create(`"scopes":["events:publish"],"key":"short"`).refuses(400, "key")
	create(`"scopes":["admin"]`).refuses(400, "scopes")
	create(`"scopes":[]`).refuses(400, "scopes")
}

func TestNoSecretIsStoredOrShown(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"LOG_LEVEL": "debug"})
	tn := d.tenant(t)
	echo := newSink(t, func(w http.ResponseWriter, h hit) {
		dump, _ := httputil.DumpRequest(h.Request, false)
		w.WriteHeader(http.StatusInternalServerError)
		_, _ = w.Write(dump)
	})
	must(tn.PutSecret(t.Context(), "NAMED", "named-secret-value"))(t)
	secrets := []string{
		stack.AdminKey, stack.EncryptionKey, tn.withScopes(wire.ScopeRead).Key, "named-secret-value", "url-password", "header-value", "bearer-token",
		"client-secret", "access-token-1", base64.StdEncoding.EncodeToString([]byte("ann:url-password")),
		tn.endpoint(strings.Replace(echo.URL, "//", "//ann:url-password@", 1), oneAttempt).Secret,
		tn.endpoint("http://ann:url-password@"+stack.FreeAddress(), oneAttempt).Secret,
		tn.endpoint(echo.URL, oneAttempt, `"auth":{"type":"bearer","token":"bearer-token"},"headers":{"X-A":"header-value","X-B":"b {{secret.NAMED}}"}`).Secret,
		tn.endpoint(echo.URL, oneAttempt, oauthVia(newSink(t, issueTokens(60)))).Secret,
	}
	shown := tn.call("POST", "/webhooks/endpoints", `{"url":"http://ann:url-password@bad host/"}`).is(400).body
	for _, ref := range tn.publish("a", "1").Deliveries {
		tn.ends(ref.ID, wire.DeadLetter)
		shown += tn.call("GET", "/webhooks/deliveries/"+ref.ID, "").body
	}
	require.Contains(t, shown, "Authorization: Bearer ********", "the receiver's echo is in the log, masked")
	eventually(t, "the Archived tab", func() bool { return len(tn.tab("archived")) == 4 })
	for _, path := range []string{"/webhooks/endpoints", "/webhooks/secrets", "/keys", "/metrics", queueAPI + "/archived_tasks"} {
		shown += tn.call("GET", path, "").is(200).body
	}
	stored := d.dump(t)
	require.Contains(t, stored, tn.Tenant)
	for _, secret := range secrets {
		for place, text := range map[string]string{"an answer": shown, "the log": d.logs(), "the stores": stored} {
			require.False(t, strings.Contains(text, secret), "%s is in %s", secret, place)
		}
	}
}

// rawRequest sends the start of a request, and returns the answer that comes without the rest.
func rawRequest(t *testing.T, send func(io.Writer)) (*http.Response, error) {
	conn := must(net.Dial("tcp", strings.TrimPrefix(shared.URL, "http://")))(t)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	go send(conn)
	return http.ReadResponse(bufio.NewReader(conn), nil)
}

func TestSlowAndOversizedRequestsAreRefused(t *testing.T) {
	head := "POST /webhooks/events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer " + stack.AdminKey + "\r\n"
	chunk := fmt.Sprintf("%x\r\n%s\r\n", 1<<20, strings.Repeat(" ", 1<<20))
	for name, c := range map[string]struct {
		start string
		want  int
	}{
		"a declared size past the limit": {head + "Content-Length: 16777217\r\n\r\n", 413},
		"endless chunks":                 {head + "Transfer-Encoding: chunked\r\n\r\n" + strings.Repeat(chunk, 17), 413},
		"huge headers":                   {head + "X-Padding: " + strings.Repeat("x", 100_000) + "\r\n\r\n", 431},
		"a small body that stalls":       {head + "Content-Length: 100\r\n\r\n{", 408},
		"a large body that stalls":       {head + "Content-Length: 100000\r\n\r\n{", 408},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			response, err := rawRequest(t, func(w io.Writer) {
				_, _ = io.WriteString(w, strings.Replace(c.start, "Host:", "X-Tenant-Id: "+strings.ReplaceAll(name, " ", "-")+"\r\nHost:", 1))
			})
			require.NoError(t, err)
			defer response.Body.Close()
			require.Equal(t, c.want, response.StatusCode)
		})
	}
	t.Run("headers that stall", func(t *testing.T) {
		t.Parallel()
		_, err := rawRequest(t, func(w io.Writer) { _, _ = io.WriteString(w, head) }) //nolint:bodyclose // there is no answer
		require.ErrorIs(t, err, io.ErrUnexpectedEOF, "the server hangs up")
	})
}

func TestATenantsEndpointsAndSecretsAreLimited(t *testing.T) {
	tn := begin(t)
	for i := range 200 {
		must(tn.PutSecret(t.Context(), fmt.Sprint("S", i), "value"))(t)
	}
	tn.call("PUT", "/webhooks/secrets/ONE_MORE", `{"value":"v"}`).refuses(400, "200")
	require.Len(t, all(t, tn.Secrets(t.Context())), 200)
	for range 2000 {
		tn.endpoint(unusedURL)
	}
	tn.call("POST", "/webhooks/endpoints", `{"url":"`+unusedURL+`"}`).refuses(400, "2000")
}

func TestErasingATenant(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	erased, kept := d.tenant(t), d.tenant(t)
	for _, tn := range []*tenant{erased, kept} {
		must(tn.PutSecret(t.Context(), "A", "value"))(t)
		tn.endpoint(failingSink(t, 500).URL, longWait, `"ordered":true`)
		tn.endpoint(unusedURL, `"filter":"data.missing"`)
		must(tn.PutUpload(t.Context(), "a", wire.UploadProgress{FirstLine: "a", Digest: "b"}))(t)
		tn.attempted(tn.send(`"labels":{"a":"b"}`), 1)
	}
	erased.flood(700)
	key := erased.withScopes(wire.ScopePublish)
	key.publish("a", "1")
	tenants := func() (ids []string) {
		for _, tenant := range all(t, kept.Tenants(t.Context())) {
			ids = append(ids, tenant.ID)
		}
		return slices.Sorted(slices.Values(ids))
	}
	require.ElementsMatch(t, []string{erased.Tenant, kept.Tenant}, tenants())

	job, err := erased.EraseTenant(t.Context(), erased.Tenant)
	key.call("POST", "/webhooks/events", `{"type":"a","data":1}`).is(401)
	require.Equal(t, 702, erased.finish(job, err).Done)
	require.Equal(t, []string{kept.Tenant}, tenants())
	db := d.sql(t)
	for table, keptRows := range map[string]int{
		"events": 1, "deliveries": 1, "outstanding": 1, "attempts": 1, "delivery_labels": 1, "turns": 1, "endpoints": 2, "formats": 2, "secrets": 1, "filter_errors": 1, "api_keys": 0, "uploads": 1,
		"tallies WHERE tenant = '" + erased.Tenant + "'": 0,
	} {
		require.Equal(t, keptRows, count(t, db, table), table)
	}
	eventually(t, "its task to leave the Retry tab", func() bool { return len(kept.tab("retry")) == 1 })
}

func TestAnEscapedEchoOfACredentialIsMasked(t *testing.T) {
	tn := begin(t)
	tn.endpoint(newSink(t, func(w http.ResponseWriter, _ hit) {
		_, _ = io.WriteString(w, `a/b+c=SECRET a\/b\u002Bc=SECRET a%2Fb%2bc%3DSECRET a&#x2F;b&#43;c=SECRET other`)
	}).URL, `"auth":{"type":"bearer","token":"a/b+c=SECRET"}`)
	require.Equal(t, strings.Repeat(wire.Mask+" ", 4)+"other", *tn.ends(tn.send(), wire.Succeeded).ResponseBody)
}
