package e2e

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/html"

	"github.com/recapito-dev/recapito/wire"
)

// pageForm is a form of a page, with what a browser would send for it.
type pageForm struct {
	session session
	action  string
	values  url.Values
	// problems has the message of each marked field.
	problems map[string]string
}

func attribute(n *html.Node, name string) (value string, has bool) {
	if i := slices.IndexFunc(n.Attr, func(a html.Attribute) bool { return a.Key == name }); i >= 0 {
		return n.Attr[i].Val, true
	}
	return "", false
}

func textOf(n *html.Node) (text string) {
	for child := range n.Descendants() {
		if child.Type == html.TextNode {
			text += child.Data
		}
	}
	return text
}

// form opens a page, and returns its first form whose action has the given text.
func (s session) form(page, action string) pageForm { return s.formIn(s.get(page).is(200), action) }

func (s session) formIn(page answer, action string) pageForm {
	s.nobody.t.Helper()
	f := pageForm{session: s, values: url.Values{}, problems: map[string]string{}}
	for n := range must(html.Parse(strings.NewReader(page.body)))(s.nobody.t).Descendants() {
		if f.action, _ = attribute(n, "action"); n.Data == "form" && strings.Contains(f.action, action) {
			for control := range n.Descendants() {
				f.read(control)
			}
			return f
		}
	}
	require.FailNow(s.nobody.t, "the page has no form for "+action)
	return f
}

func (f pageForm) read(n *html.Node) {
	name, _ := attribute(n, "name")
	value, _ := attribute(n, "value")
	kind, _ := attribute(n, "type")
	class, _ := attribute(n, "class")
	_, checked := attribute(n, "checked")
	_, selected := attribute(n, "selected")
	switch {
	case class == "problem":
		id, _ := attribute(n.Parent, "id")
		f.problems[strings.TrimSuffix(id, "-note")] = textOf(n)
	case n.Data == "option" && (selected || n.PrevSibling == nil):
		name, _ = attribute(n.Parent, "name")
		f.values.Set(name, value)
	case n.Data == "textarea":
		f.values.Add(name, strings.ReplaceAll(textOf(n), "\n", "\r\n"))
	case kind == "checkbox" && checked:
		f.values.Add(name, cmp.Or(value, "on"))
	case n.Data == "input" && kind != "checkbox":
		f.values.Add(name, value)
	}
}

// with takes pairs of name and value.
func (f pageForm) with(pairs ...string) pageForm {
	f.values = maps.Clone(f.values)
	for pair := range slices.Chunk(pairs, 2) {
		f.values.Set(pair[0], pair[1])
	}
	return f
}

func (f pageForm) send() answer { return f.session.post(f.action, f.values) }

// refused sends the form, and returns it as it comes back.
func (f pageForm) refused(status int) pageForm {
	f.session.nobody.t.Helper()
	path, _, _ := strings.Cut(f.action, "?")
	return f.session.formIn(f.send().is(status), path)
}

func TestAFormMarksEveryWrongFieldAndKeepsWhatWasTyped(t *testing.T) {
	tn := begin(t)
	_, customer := tn.portal()
	typed := []string{
		"url", "ftp://example.com", "events", "order.paid order.sent", "timeoutMs", "5", "retryDelaysMs", "1,500", "maxConcurrency", "1000000",
		"headers", "X-A: 1\r\nX-A: 2", "filter", "data.total >", "circuitBreaker.failures", "3", "auth.password", "secret ", "rateLimit", "1,5",
		"bodyTemplate", "{text: 1}", "secret", "short",
	}
	back := customer.form("/console/new-endpoint", "/new-endpoint").with(typed...).with("auth.type", "basic", "auth.username", "u").refused(400)
	for pair := range slices.Chunk(typed, 2) {
		require.Equal(t, pair[1], back.values.Get(pair[0]))
		problem := back.problems[strings.Replace(pair[0], ".failures", ".probeEveryMs", 1)]
		require.NotEmpty(t, problem, pair[0])
		require.NotRegexp(t, `e\+06|[a-z]Ms\b|Recapito|RECAPITO|X-Tenant`, problem)
	}
	require.Len(t, back.problems, len(typed)/2)
	require.Empty(t, all(t, tn.Endpoints(t.Context())))

	for field, ambiguous := range map[string]string{"events": "a;b", "headers": "X-A: ****new", "auth.params": "urn:x:aud:api", "timeoutMs": "1.500", "rateLimit": "1.000", "tls.ca": "zz"} {
		form := customer.form("/console/new-endpoint", "/new-endpoint").with("url", unusedURL, field, ambiguous,
			"auth.type", wire.AuthOAuth2, "auth.tokenUrl", unusedURL, "auth.clientId", "a", "auth.clientSecret", "b")
		require.Equal(t, []string{field}, slices.Collect(maps.Keys(form.refused(400).problems)))
	}
}

func TestAFormChangesOnlyWhatItsUserChanged(t *testing.T) {
	tn := begin(t)
	tn.endpoint(unusedURL, `"id":"e"`, `"timeoutMs":10000`, `"events":["b","a a"]`, `"bodyTemplate":{"a":1}`,
		`"auth":{"type":"oauth2_client_credentials","tokenUrl":"`+unusedURL+`","clientId":"a","clientSecret":"b","params":{"urn:x:aud":"api"}}`)
	s := signIn(tn)
	open := func() pageForm { return s.form("/console/endpoints/e/edit?tenant="+tn.Tenant, "/edit") }
	want, stale, staler := tn.state("e").EndpointSettings, open(), open()

	tn.patch("e", `"description":"theirs","isActive":false`)
	require.Contains(t, stale.with("rateLimit", "5", "auth.scope", "read").send().is(303).header.Get("Location"), "done=merged")
	want.Description, want.IsActive, want.RateLimit, want.Auth.Scope = new("theirs"), new(false), new(5.0), "read"
	require.Equal(t, want, tn.state("e").EndpointSettings)

	back := staler.with("description", "mine", "auth.clientSecret", "new").refused(409)
	require.Contains(t, back.problems["description"], "to theirs")
	require.Contains(t, back.problems["auth.clientSecret"], "Somebody else")
	require.Equal(t, "theirs", *tn.state("e").Description)
	back.send().is(303)
	want.Description = new("mine")
	require.Equal(t, want, tn.state("e").EndpointSettings)

	require.Contains(t, open().with("auth.clientSecret", wire.Mask[1:]+"x").refused(400).problems["auth.clientSecret"], "mask")
	open().with("profile", "fire", "auth.params", "urn:x:aud: other").send().is(303)
	saved := tn.state("e")
	require.Equal(t, 10000, *saved.TimeoutMs, "it was typed, though it equalled the old profile's default")
	require.Contains(t, saved.Auth.Params, "urn:x:aud")
}

func TestAFormKeepsATypedCredentialAndLeavesUntouchedTypesAlone(t *testing.T) {
	t.Parallel()
	tn, s := deploy(t, nil).tenant(t), newSink(t)
	tn.describe("order.paid", `"example":1`).is(200)
	tn.endpoint(s.URL, `"id":"e"`, `"events":["Order.Paid"]`, `"auth":{"type":"bearer","token":"old"}`)
	stale := signIn(tn).form("/console/endpoints/e/edit?tenant="+tn.Tenant, "/edit")
	tn.patch("e", `"auth":null,"events":["Order.Paid","a"]`)
	back := stale.with("auth.token", "mine").refused(409)
	require.Contains(t, back.problems["auth.type"], "to none")
	require.NotContains(t, back.problems, "events")
	back.send().is(303)
	tn.send()
	require.Equal(t, "Bearer mine", s.await(1)[0].Header.Get("Authorization"))
	require.Equal(t, []string{"Order.Paid", "a"}, tn.state("e").Events)
}

func TestASecondRotationAsksBeforeItDropsASecret(t *testing.T) {
	tn := begin(t)
	tn.endpoint(unusedURL, `"id":"e"`)
	s := signIn(tn)
	open := func() pageForm { return s.form("/console/endpoints/e?tenant="+tn.Tenant, "/rotate") }
	back := open().with("secret", "short", "overlapSeconds", "0").refused(400)
	require.Equal(t, []string{"short", "0"}, []string{back.values.Get("secret"), back.values.Get("overlapSeconds")})

	stale := open()
	require.Contains(t, open().send().is(200).body, "whsec_")
	back = stale.refused(409)
	require.Contains(t, back.problems["dropPrevious"], "still signs")
	ending := s.form("/console/endpoints/e?tenant="+tn.Tenant, "/end-overlap")
	require.Contains(t, back.with("dropPrevious", "on", "overlapSeconds", "3600").send().is(200).body, "whsec_")
	require.Contains(t, ending.send().is(409).body, "since this page was shown")
	back.with("dropPrevious", "on").send().is(409)
	s.form("/console/endpoints/e?tenant="+tn.Tenant, "/end-overlap").send().is(303)
	require.True(t, tn.state("e").PreviousSecretExpiresAt.IsZero())
}

func TestAnEndedSessionKeepsTheForm(t *testing.T) {
	tn := begin(t)
	authority := certificate(t, "authority", nil)
	s := signIn(tn)
	form := s.form("/console/new-endpoint?tenant="+tn.Tenant, "/new-endpoint").with("url", unusedURL, "id", "kept", "headers", "X-A: 1\r\nX-B: 2")
	s.post("/console/sign-out", nil).is(303)
	withKey := form.with("tls.clientKey", authority.KeyPEM).refused(401)
	require.NotContains(t, withKey.values.Get("tls.clientKey"), secretLine(authority))
	require.Contains(t, withKey.with("signInKey", tn.Key).refused(400).problems["tls.clientKey"], "Paste this again")

	portal, _ := tn.portal()
	back := form.refused(401).with("signInKey", "wrong").refused(401).with("signInKey", portal.Key).refused(401)
	back.with("signInKey", shared.tenant(t).withScopes(wire.ScopeManage).Key).send().is(403)
	require.NotEmpty(t, back.with("signInKey", tn.Key).send().is(200).header.Get("Set-Cookie"))
	require.Len(t, tn.state("kept").Headers, 2)
}

func TestTheConsoleManagesLinksKeysAndSecrets(t *testing.T) {
	tn := begin(t)
	s, access, secrets := signIn(tn), "/console/access?tenant="+tn.Tenant, "/console/secrets?tenant="+tn.Tenant
	link := s.form(access, "/portal-links").with("ttlSeconds", "604800", "readOnly", "on")
	require.Equal(t, link.send().is(200).body, link.send().is(200).body, "a reload makes no second link")
	require.Len(t, s.form(access, "/keys?").refused(400).problems, 2)
	require.Contains(t, s.form(access, "/keys?").with("name", markup, "scopes", "events:publish").send().is(200).body, "mc_live_")
	keys := all(t, tn.Keys(t.Context()))
	require.Len(t, keys, 2)
	require.Equal(t, []wire.Scope{wire.ScopeRead}, keys[1].Scopes)
	require.InDelta(t, 7*24, keys[1].ExpiresAt.Std().Sub(keys[1].CreatedAt.Std()).Hours(), 0.1)
	require.NotContains(t, s.get(access).body, "<img src=x")
	require.NotContains(t, signIn(tn.withScopes(wire.ScopeManage)).get(access).is(200).body, keys[0].ID)
	revoke := s.form(access, keys[1].ID)
	revoke.send().is(303)
	revoke.send().is(303)
	require.NotContains(t, s.get(access).body, keys[1].ID)

	require.Len(t, s.form(secrets, "/secrets?").with("name", "a b", "value", " x").refused(400).problems, 2)
	s.form(secrets, "/secrets?").with("name", "ERP", "value", "the-value").send().is(303)
	sink := newSink(t)
	tn.endpoint(sink.URL, `"headers":{"X-Key":"{{secret.ERP}}"}`)
	tn.send()
	require.Equal(t, "the-value", sink.await(1)[0].Header.Get("X-Key"))
	require.NotContains(t, s.get(secrets).body, "the-value")
	s.form(secrets, "name=ERP").send().is(303)
	require.Empty(t, all(t, tn.Secrets(t.Context())))
}
