package e2e

import (
	"compress/gzip"
	"html"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/wire"
)

// session is a sign-in to the console, without a browser.
type session struct {
	nobody *tenant
	cookie string
	// root stands for /console in its paths, if it is of a portal link.
	root string
}

func sessionFrom(tn *tenant, signedIn answer) session {
	cookie := must(http.ParseSetCookie(signedIn.is(303).header.Get("Set-Cookie")))(tn.t)
	require.True(tn.t, cookie.HttpOnly)
	return session{tn.as("", ""), cookie.Name + "=" + cookie.Value, strings.TrimSuffix(cookie.Path, "/")}
}

func signIn(tn *tenant) session {
	return sessionFrom(tn, session{nobody: tn.as("", "")}.post("/console/sign-in", url.Values{"key": {tn.Key}}))
}

func (s session) path(path string) string {
	if below, ok := strings.CutPrefix(path, "/console"); ok && s.root != "" && !strings.HasPrefix(below, "/static/") {
		return s.root + below
	}
	return path
}

func (s session) get(path string) answer {
	return s.nobody.call("GET", s.path(path), "", "Cookie", s.cookie)
}

func (s session) post(path string, form url.Values, headers ...string) answer {
	return s.nobody.call("POST", s.path(path), form.Encode(), append(headers, "Cookie", s.cookie, "Content-Type", "application/x-www-form-urlencoded")...)
}

const markup = `<img src=x onerror="document.title='broken'">`

var consoleLink = regexp.MustCompile(`(href|action)="(/(?:console|portal)/[^"]*)`)

// crawl follows every link from the overview, and returns the forms that it saw.
func crawl(t *testing.T, s session) (pages map[string]string, forms []string) {
	pages = map[string]string{}
	for queue := []string{"/console/"}; len(queue) > 0; queue = queue[1:] {
		if _, seen := pages[queue[0]]; seen {
			continue
		}
		page := s.get(queue[0]).is(200)
		pages[queue[0]] = page.body
		if !strings.Contains(queue[0], "/static/") && !strings.HasSuffix(queue[0], ".css") && queue[0] != "/portal/logo" {
			require.Contains(t, page.header.Get("Content-Security-Policy"), "default-src 'none'")
		}
		for _, match := range consoleLink.FindAllStringSubmatch(page.body, -1) {
			if link, _, _ := strings.Cut(html.UnescapeString(match[2]), "#"); match[1] == "href" {
				queue = append(queue, link)
			} else if !strings.HasSuffix(link, "/sign-out") {
				forms = append(forms, link)
			}
		}
	}
	return pages, forms
}

func TestEveryConsolePageKeepsTextAsTextAndEveryFormIsGuarded(t *testing.T) {
	tn := begin(t)
	quoted := strings.ReplaceAll(markup, `"`, `\"`)
	s := newSink(t, func(w http.ResponseWriter, _ hit) { http.Error(w, markup, http.StatusBadGateway) })
	tn.endpoint(s.URL+"/<script>", oneAttempt, `"description":"`+quoted+`"`, `"filter":"'<img src=x>' != ''"`)
	tn.endpoint(s.URL, longWait)
	for _, ref := range tn.publish(markup, `"`+quoted+`"`, `"labels":{"`+quoted+`":"`+quoted+`"}`).Deliveries {
		tn.attempted(ref.ID, 1)
	}
	manager, reader := signIn(tn.withScopes(wire.ScopeManage)), signIn(tn.withScopes(wire.ScopeRead))
	another := shared.tenant(t)
	stranger, asOwn := signIn(another.withScopes(wire.ScopeManage)), strings.NewReplacer(tn.Tenant, another.Tenant).Replace

	pages, forms := crawl(t, manager)
	require.Greater(t, len(pages), 15)
	ownedID := regexp.MustCompile(`/(endpoints/ep_|events/evt_|deliveries/[0-9a-f]{8}-)`)
	for path, body := range pages {
		require.NotContains(t, body, "<img src=x", path)
		require.NotContains(t, body, "<script>", path)
		if !strings.Contains(path, "/static/") {
			require.Contains(t, session{nobody: manager.nobody}.get(path).is(303).header.Get("Location"), "/console/sign-in")
		}
		if ownedID.MatchString(path) {
			stranger.get(asOwn(path)).is(404)
		}
	}
	_, readersForms := crawl(t, reader)
	require.Greater(t, len(forms), len(readersForms)+10)
	for _, form := range forms {
		manager.post(form, nil, "Sec-Fetch-Site", "cross-site").is(403)
		if !slices.Contains(readersForms, form) {
			reader.post(form, nil).is(403)
		}
		if ownedID.MatchString(form) {
			stranger.post(asOwn(form), nil).is(404)
		}
	}
	manager.get("/console/?tenant=another").is(403)
	manager.get("/console/tenants").is(403)
	manager.get("/queues/").is(403)
	manager.get("/webhooks/endpoints").is(401)
}

func TestSigningIn(t *testing.T) {
	tn := begin(t)
	nobody := session{nobody: tn.as("", "")}
	for _, key := range []string{"", "wrong", tn.withScopes(wire.ScopePublish).Key} {
		require.Empty(t, nobody.post("/console/sign-in", url.Values{"key": {key}}).is(401).header.Get("Set-Cookie"))
	}
	for next, want := range map[string]string{"/console/dead-letter": "/console/dead-letter", "//elsewhere.invalid/": "/console/", "/console/../\\x": "/console/"} {
		require.Equal(t, want, nobody.post("/console/sign-in", url.Values{"key": {tn.Key}, "next": {next}}).header.Get("Location"))
	}
	admin := signIn(tn)
	require.NotContains(t, admin.cookie, tn.Key)
	admin.get("/queues/api/queues").is(200)
	session{nobody: admin.nobody, cookie: admin.cookie[:len(admin.cookie)-3]}.get("/console/").is(303)
}

func TestPortalLinks(t *testing.T) {
	tn := begin(t)
	enter := func(link wire.PortalLink) answer {
		return tn.as("", "").call("GET", strings.TrimPrefix(link.URL, tn.URL), "")
	}
	reader := tn.withScopes(wire.ScopeRead)
	reader.call("POST", "/webhooks/portal-links", `{"scopes":["webhooks:manage"]}`).refuses(403, "webhooks:manage")
	reader.call("POST", "/webhooks/portal-links", `{"ttlSeconds":0}`).refuses(400, "ttlSeconds")

	link := decode[wire.PortalLink](reader.call("POST", "/webhooks/portal-links", "").is(201))
	require.WithinDuration(t, time.Now().Add(time.Hour), link.ExpiresAt.Std(), time.Minute)
	customer := sessionFrom(tn, enter(link))
	require.Contains(t, customer.get("/console/").is(200).body, tn.Tenant)
	customer.get("/console/new-endpoint").is(403)
	customer.post("/console/portal-links?tenant="+tn.Tenant, nil).is(405)
	tn.as(strings.Split(link.URL, "token=")[1], "").call("POST", "/webhooks/portal-links", "").refuses(403, "cannot make another")
	require.NoError(t, tn.RevokeKey(t.Context(), link.ID))
	require.NotContains(t, customer.get("/console/").is(401).body, "admin key")

	brief := must(tn.CreatePortalLink(t.Context(), wire.NewPortalLink{TTLSeconds: new(3)}))(t)
	customer = sessionFrom(tn, enter(brief))
	eventually(t, "the link to expire", func() bool { return customer.get("/console/").status == 401 })
	require.False(t, time.Now().Before(brief.ExpiresAt.Std()))
	require.Contains(t, enter(brief).is(401).body, "expired")
}

func TestTheReferenceHasEveryRouteAndLoadsNothingFromElsewhere(t *testing.T) {
	tn := begin(t)
	page := tn.as("", "").call("GET", "/docs", "").is(200).body
	for _, op := range operations(tn) {
		require.Contains(t, page, ">"+op.method+`</span> <span class="mono">`+op.path+"<")
	}
	require.NotRegexp(t, `(src|href)="(https?:)?//`, page)
}

func TestTheConsoleSaysWhatIsTrue(t *testing.T) {
	tn, held := begin(t), heldSink(t)
	console, query := signIn(tn), "?tenant="+tn.Tenant
	endpoint := tn.endpoint(held.URL, longTimeout, `"secret":"a secret that only two profiles take"`)
	id := tn.send()
	held.await(1)
	page := console.post("/console/deliveries/"+id+"/cancel"+query, nil).is(303).header.Get("Location")
	require.Contains(t, console.get(page).body, "this one may still succeed")
	held.open()
	tn.attempted(id, 1)
	require.NotContains(t, console.get(page).body, "Cancelled")

	must(tn.RotateSecret(t.Context(), endpoint.ID, wire.Rotation{}))(t)
	require.Contains(t, console.get("/console/endpoints/"+endpoint.ID+query).body, "The previous secret signs too")
	tn.patch(endpoint.ID, profile("standard"))
	require.NotContains(t, console.get("/console/endpoints/"+endpoint.ID+query).body, "The previous secret signs too")

	minute := tn.delivery(id).CreatedAt.Std().UTC().Format("2006-01-02T15:04")
	require.Contains(t, console.get("/console/deliveries"+query+"&since="+minute+"&until="+minute).body, id)
	require.Contains(t, signIn(tn.withScopes(wire.ScopeRead)).post("/console/portal-links"+query, nil).body, "--tenant "+tn.Tenant)

	for range 10 {
		tn.endpoint(unusedURL, longWait)
	}
	tn.publish("a", "1")
	eventually(t, "a count of the failing endpoints", func() bool {
		return strings.Contains(console.get("/console/"+query).body, `Failing endpoints <span class="pill failing">10</span>`)
	})
}

func TestAResponseIsUnpackedAndMarkedWhereItIsCut(t *testing.T) {
	tn := begin(t)
	tn.endpoint(newSink(t, func(w http.ResponseWriter, h hit) {
		w.Header().Set("Content-Encoding", "gzip")
		packer := gzip.NewWriter(w)
		_, _ = io.WriteString(packer, strings.Repeat("x", int(h.field("data").Int())))
		_ = packer.Close()
	}).URL)
	for size, cut := range map[int]bool{4096: false, 4097: true, 5_000_000: true} {
		d := tn.ends(tn.publish("a", strconv.Itoa(size)).Deliveries[0].ID, wire.Succeeded)
		require.Equal(t, []any{strings.Repeat("x", 4096), cut}, []any{*d.ResponseBody, d.ResponseCut})
		require.Equal(t, cut, strings.Contains(signIn(tn).get("/console/deliveries/"+d.ID).body, "The response was longer"))
	}
}
