package e2e

import (
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/wire"
)

func TestABodyThatNamesAnotherTenantIsRefused(t *testing.T) {
	tn, s := begin(t), newSink(t)
	endpoint := tn.endpoint(s.URL)
	path, other, own := "/webhooks/endpoints/"+endpoint.ID, `"tenantId":"other"`, `"tenantId":"`+tn.Tenant+`"`
	const event = `"type":"a","data":1`
	for _, caller := range []*tenant{tn, tn.withScopes(wire.Scopes...)} {
		caller.call("POST", "/webhooks/events", "{"+other+","+event+"}").refuses(400, `tenantId: is "other"`)
		caller.call("POST", "/webhooks/events", `{"tenantId":7,`+event+"}").refuses(400, "tenantId")
		caller.call("POST", "/webhooks/events/batch", `{"events":[{`+own+","+event+"},{"+other+","+event+"}]}").refuses(400, "events[1].tenantId")
		caller.call("POST", "/webhooks/endpoints", "{"+other+`,"url":"`+s.URL+`"}`).refuses(400, "tenantId")
		caller.call("POST", path+"/dry-run", "{"+other+","+event+"}").refuses(400, "tenantId")
	}
	for _, op := range operations(tn) {
		if !strings.HasSuffix(op.path, "z") && op.path != "/metrics" { // the health checks and metrics read nothing
			filled := regexp.MustCompile(`\{\w+\}`).ReplaceAllString(op.path, endpoint.ID)
			tn.call(op.method, filled, "{"+other+"}").refuses(400, "tenantId")
			tn.call(op.method, filled+"?tenantId=other", "").refuses(400, "tenantId")
		}
	}
	require.Empty(t, all(t, tn.Events(t.Context())))
	require.Equal(t, []wire.Endpoint{tn.state(endpoint.ID)}, all(t, tn.Endpoints(t.Context())))

	tn.publish("a", "1", own)
	tn.publish("a", "1", `"tenantId":null`)
	tn.patch(endpoint.ID, own)
	tn.call("POST", path+"/test", "{"+own+"}").is(202)
	s.await(3)
}

func TestNothingThatACallSaysIsPassedOver(t *testing.T) {
	tn := begin(t)
	endpoint := tn.endpoint(failingSink(t, 500).URL, oneAttempt)
	path := "/webhooks/endpoints/" + endpoint.ID
	dead := tn.ends(tn.send(), wire.DeadLetter)

	tn.call("POST", "/webhooks/deliveries/replay?dryRun=true", "").refuses(400, "dryRun")
	tn.call("POST", "/webhooks/deliveries/"+dead.ID+"/replay", `{"dryRun":true}`).refuses(400, "dryRun")
	tn.call("PATCH", path+"/toggle", `{"isActive":true}`).refuses(400, "isActive")
	tn.call("PATCH", path, `{"id":"another","isActive":false}`).refuses(400, "id: ")
	tn.call("GET", path+"/deliveries?endpointId=another", "").refuses(400, "endpointId")
	tn.call("GET", "/webhooks/deliveries", `{"status":"pending"}`).refuses(400, "status")

	request := must(http.NewRequest("POST", tn.URL+"/webhooks/events", strings.NewReader(`{"type":"a","data":1}`)))(t)
	request.Header = http.Header{"Authorization": {"Bearer " + tn.Key}, "X-Tenant-Id": {tn.Tenant, "other"}}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, 400, response.StatusCode)

	require.Len(t, tn.log(wire.DeliveryQuery{}), 1)
	require.True(t, *tn.state(endpoint.ID).IsActive)
	tn.call("GET", "/readyz?probe=1", "").is(200)
}

// portal returns a portal link's token as a key, and its session.
func (tn *tenant) portal() (*tenant, session) {
	link := must(url.Parse(must(tn.CreatePortalLink(tn.t.Context(), wire.NewPortalLink{}))(tn.t).URL))(tn.t)
	return tn.as(link.Query().Get("token"), ""), sessionFrom(tn, tn.as("", "").call("GET", link.RequestURI(), ""))
}

var settingsForm = regexp.MustCompile(`<form method="post"(?: action="([^"]*)")? class="settings"`)

// formAction returns where the endpoint form on a page is sent.
func (s session) formAction(page string) string {
	if action := settingsForm.FindStringSubmatch(s.get(page).is(200).body)[1]; action != "" {
		return html.UnescapeString(action)
	}
	return page
}

func TestAPortalLinkCannotReachNamedSecrets(t *testing.T) {
	tn, erp, visitor := begin(t), newSink(t, issueTokens(3600)), newSink(t)
	must(tn.PutSecret(t.Context(), "ERP", "the-erp-secret"))(t)
	portal, pages := tn.portal()

	portal.call("GET", "/webhooks/secrets", "").refuses(403, "named secrets")
	portal.call("PUT", "/webhooks/secrets/ERP", `{"value":"mine"}`).refuses(403, "named secrets")
	portal.call("DELETE", "/webhooks/secrets/ERP", "").refuses(403, "named secrets")

	own, at := portal.endpoint(visitor.URL, `"headers":{"X-Own":"plain"}`), `"url":"`+visitor.URL+`"`
	oauth := func(tokenURL, more string) string {
		return `"auth":{"type":"oauth2_client_credentials","clientId":"a","clientSecret":"b","tokenUrl":"` + tokenURL + `"` + more + "}"
	}
	for _, settings := range []string{
		`"headers":{"X-A":"{{secret.ERP}}"}`, `"auth":{"type":"bearer","token":"a{{ secret.ERP }}"}`, `"headers":{"X-A":"{{secret.NOT_YET_SET}}"}`,
		oauth(visitor.URL+"/{{secret.ERP}}", ""), oauth(visitor.URL, `,"scope":"{{secret.ERP}}"`), oauth(visitor.URL, `,"params":{"a":"{{secret.ERP}}"}`),
		`"url":"` + strings.Replace(visitor.URL, "//", "//a:%7B%7Bsecret.ERP%7D%7D@", 1) + `"`,
	} {
		portal.call("POST", "/webhooks/endpoints", "{"+at+","+settings+"}").refuses(403, "named secret")
		portal.call("PATCH", "/webhooks/endpoints/"+own.ID, "{"+settings+"}").refuses(403, "named secret")
	}
	form := url.Values{"url": {visitor.URL}, "headers": {"X-A: {{secret.ERP}}"}, "auth.type": {"none"}}
	require.Contains(t, pages.post(pages.formAction("/console/new-endpoint"), form).is(403).body, "named secret")
	pages.post(pages.formAction("/console/endpoints/"+own.ID+"/edit"), form).is(403)

	keyed := tn.endpoint(erp.URL, `"auth":{"type":"api_key","header":"X-Key","value":"{{secret.ERP}}"}`)
	fetching := tn.endpoint(erp.URL, oauth(erp.URL+"/token", `,"scope":"{{secret.ERP}}"`))
	for _, edit := range [][2]string{
		{keyed.ID, `"url":"` + erp.URL + `/another-customer"`},
		{keyed.ID, at + `,"auth":{"type":"api_key","header":"X-Key","value":"{{secret.ERP}}"}`},
		{keyed.ID, `"auth":{"type":"api_key","header":"X-Echoed","value":"********"}`},
		{keyed.ID, `"headers":{"X-Echoed":"{{secret.ERP}}"}`},
		{fetching.ID, oauth(visitor.URL, `,"scope":"{{secret.ERP}}"`)},
		{fetching.ID, at + "," + oauth(erp.URL+"/token", `,"scope":"{{secret.ERP}}"`)},
	} {
		portal.call("PATCH", "/webhooks/endpoints/"+edit[0], "{"+edit[1]+"}").refuses(403, "named secret")
	}

	// What moves no secret is still theirs to change.
	portal.call("PATCH", "/webhooks/endpoints/"+keyed.ID, portal.call("GET", "/webhooks/endpoints/"+keyed.ID, "").body).is(200)
	portal.patch(keyed.ID, `"description":"mine","headers":{"X-Own":"plain"}`)
	portal.patch(fetching.ID, at+`,"auth":null`)
	tn.publish("a", "1")
	require.Equal(t, "the-erp-secret", erp.await(1)[0].Header.Get("X-Key"))
	require.Len(t, visitor.await(2), 2)
}

func TestSigningOutEndsEveryCopyOfTheCookie(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	tn := d.tenant(t)
	admin, elsewhere := signIn(tn), signIn(tn)
	_, customer := tn.portal()
	for _, s := range []session{admin, customer, admin} {
		s.post("/console/sign-out", nil).is(303)
	}
	replaced := signIn(tn)
	replaced.post("/console/sign-in", url.Values{"key": {tn.Key}}).is(303)
	for range 2 {
		replaced.get("/console/").is(401)
		admin.get("/console/").is(401)
		admin.get("/queues/api/queues").is(401)
		customer.post("/console/new-endpoint?tenant="+tn.Tenant, url.Values{"url": {unusedURL}}).is(401)
		elsewhere.get("/console/").is(200)
		require.Zero(t, d.Stop())
		require.NoError(t, d.Start())
	}
}

func TestAFormNeverActsForAnotherTenantThanItsPages(t *testing.T) {
	acme, globex := begin(t), shared.tenant(t)
	for _, tn := range []*tenant{acme, globex} {
		tn.endpoint(failingSink(t, 500).URL, `"id":"orders"`, oneAttempt)
		tn.ends(tn.send(), wire.DeadLetter)
	}
	before := globex.state("orders")
	first, second := signIn(acme.withScopes(wire.ScopeManage)), signIn(globex.withScopes(wire.ScopeManage))
	_, acmesForms := crawl(t, first)
	fields := url.Values{"url": {unusedURL}, "auth.type": {"none"}}
	// The last is on the admin's page for all tenants.
	for _, action := range append(acmesForms, first.formAction("/console/new-endpoint"), first.formAction("/console/endpoints/orders/edit"), "/console/deliveries/replay") {
		require.Contains(t, second.post(action, fields).is(403).body, "Nothing was changed", action)
	}
	require.Len(t, all(t, globex.Endpoints(t.Context())), 1)
	require.Equal(t, before.UpdatedAt, globex.state("orders").UpdatedAt)
	require.Len(t, globex.log(wire.DeliveryQuery{}), 1)

	first.post(first.formAction("/console/new-endpoint"), fields).is(200)
	require.Len(t, all(t, acme.Endpoints(t.Context())), 2)
}
