//go:build real

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

// onboarding is the guide's set-up: Recapito behind an HTTPS proxy, and an app on another site.
type onboarding struct {
	*tenant
	portalURL, appURL, strangerURL string
	lastLink                       atomic.Pointer[wire.PortalLink]
	linksFail                      atomic.Bool
}

func followOnboardingGuide(t *testing.T) *onboarding {
	const guide = "../docs/onboarding.md"
	o, proxy, app := new(onboarding), httptest.NewUnstartedServer(nil), httptest.NewUnstartedServer(nil)
	t.Cleanup(proxy.Close)
	t.Cleanup(app.Close)
	o.portalURL, o.appURL = "https://"+proxy.Listener.Addr().String(), "http://"+strings.Replace(app.Listener.Addr().String(), "127.0.0.1", "app.test", 1)
	o.strangerURL = strings.Replace(o.appURL, "app.test", "stranger.test", 1)
	settings := stack.Settings{}
	for _, setting := range regexp.MustCompile(`RECAPITO_(\w+)=(.*)`).FindAllStringSubmatch(codeBlocks(t, guide, "ini")[0], -1) {
		settings[setting[1]] = strings.NewReplacer("https://webhooks.example.com", o.portalURL, "https://app.example.com", o.appURL, "logo.svg", writeFile(t, "logo.svg", logo)).Replace(setting[2])
	}
	d := deploy(t, settings)
	o.tenant = d.tenant(t).as(stack.AdminKey, "acme")
	blocks, folder := codeBlocks(t, guide, "sh"), t.TempDir()
	run := func(block, backendKey string) string {
		cmd := exec.Command("sh", "-ec", strings.ReplaceAll(block, "recapito ", binary+" "))
		cmd.Dir, cmd.Env = folder, stack.Settings{"URL": d.URL, "ADMIN_KEY": o.Key, "$BACKEND_KEY": backendKey, "$GORACE": "atexit_sleep_ms=0"}.Environment()
		output, err := cmd.CombinedOutput()
		assert.NoError(t, err, "%s", output)
		return string(output)
	}
	run(blocks[0], "")
	backendKey := regexp.MustCompile(`mc_live_\S+`).FindString(run(blocks[1], ""))

	target := must(url.Parse(d.URL))(t)
	proxy.Config.Handler = &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		if r.In.Header.Get("Sec-Fetch-Dest") == "iframe" {
			assert.Empty(t, r.In.Cookies(), "the browser blocks a frame's cookies")
		}
		r.SetURL(target)
		r.SetXForwarded()
	}, ErrorHandler: func(http.ResponseWriter, *http.Request, error) {}}
	proxy.StartTLS()
	page := "<!doctype html><meta name=viewport content='width=device-width'><h1>Settings</h1>" + codeBlocks(t, guide, "html")[0] +
		`<script>addEventListener("message", ({ data }) => { window.expiresAt = data.expiresAt ?? window.expiresAt })</script>`
	app.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/webhooks-link" {
			_, _ = io.WriteString(w, page)
			return
		}
		if o.linksFail.Load() {
			http.Error(w, "{}", http.StatusUnauthorized)
			return
		}
		link := run(blocks[2], backendKey)
		o.lastLink.Store(&wire.PortalLink{ID: gjson.Get(link, "id").Str, URL: gjson.Get(link, "url").Str})
		_, _ = io.WriteString(w, link)
	})
	app.Start()
	return o
}

func TestACustomerSetsUpAWebhookInsideAnotherSite(t *testing.T) {
	t.Parallel()
	o := followOnboardingGuide(t)
	b, s := newBrowser(t), heldSink(t, func(w http.ResponseWriter, _ hit) { _, _ = io.WriteString(w, "thank you") })
	frame, fits := b.inFrame(), `Math.abs(innerHeight - document.body.getBoundingClientRect().height) < 2`
	o.describe("order.refunded", `"schema":`+orderSchema).is(200)
	o.describe("invoice.sent", `"example":{}`).is(200)
	b.do(chromedp.Navigate(o.appURL))
	frame.sees("Example")
	b.until("new Date(window.expiresAt) > new Date()")
	frame.press("Event types")
	frame.sees("An order has been paid in full.")
	b.shoot("portal-types")
	frame.press("order.paid")
	frame.sees("In cents.")
	b.shoot("portal-type")

	// A link that ends is renewed on the way to a page, and again under a form.
	require.NoError(t, o.RevokeKey(t.Context(), o.lastLink.Load().ID))
	frame.press("Add an endpoint for it")
	frame.sees("More settings")
	b.until("setTimeout(() => history.back())")
	frame.sees("In cents.")
	frame.press("Add an endpoint for it")
	frame.until(`!document.getElementById("timeoutMs").checkVisibility() && ` + fits)
	b.shoot("portal-form")
	frame.fill("url", s.URL)
	frame.until(`setTimeout(() => document.querySelector("[value='invoice.*']").click())`)
	require.NoError(t, o.RevokeKey(t.Context(), o.lastLink.Load().ID))
	o.linksFail.Store(true)
	frame.press("Create the endpoint")
	eventually(t, "the app to fail to make a link", func() bool { return b.takeFault("no portal link") })
	o.linksFail.Store(false)
	frame.press("Try again")
	frame.sees("whsec_")
	require.Equal(t, []string{"invoice.*", "order.paid"}, all(t, o.Endpoints(t.Context()))[0].Events)
	frame.fill("type", "order.paid")
	frame.press("Send an example")
	frame.sees("There is no answer yet")
	s.open()
	frame.sees("thank you")
	frame.sees("whsec_")
	frame.until(fits)
	b.shoot("portal-setup")
	require.EqualValues(t, 12000, s.got()[0].field("data.total").Int())
	frame.press("Endpoints")
	frame.sees("Healthy")
	frame.until(fits)

	b.do(chromedp.Navigate(o.strangerURL))
	eventually(t, "the browser to refuse the frame", func() bool { return b.takeFault("frame-ancestors") })
}

func TestLinksAndTheConsoleSideBySideBehindAnHTTPSProxy(t *testing.T) {
	t.Parallel()
	o := followOnboardingGuide(t)
	b, admin := newBrowser(t), *o.tenant
	admin.URL = o.portalURL
	b.signIn(&admin, "/console/access?tenant=acme")
	b.press("Make a key")
	b.until(`document.activeElement.name === "name"`)
	b.press("Make a link")
	b.sees(o.portalURL + "/console/portal?token=")
	b.shoot("access")
	links := []string{
		must(chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.querySelector(".copy code").textContent`)))(t),
		must(o.as(o.Key, "globex").CreatePortalLink(t.Context(), wire.NewPortalLink{}))(t).URL,
	}
	var forms []string
	for _, link := range links {
		b.do(chromedp.Navigate(link))
		b.press("Add an endpoint")
		b.sees("More settings")
		forms = append(forms, must(chromedp.Run(b.ctx, chromedp.Evaluate[string]("location.href")))(t))
	}
	for i, name := range []string{"acme", "globex"} {
		b.do(chromedp.Navigate(forms[i]))
		b.fill("url", fmt.Sprint(unusedURL, "/", name, strings.Repeat("long", 60)))
		b.until(`setTimeout(() => document.querySelector("[value='*']").click())`)
		b.press("Create the endpoint")
		b.press("Go to the endpoint")
		b.sees(name + " · link ends")
		require.Contains(t, all(t, o.as(o.Key, name).Endpoints(t.Context()))[0].URL, name)
	}
	b.shoot("portal-endpoint")

	must(o.PutSecret(t.Context(), strings.Repeat("LONG", 30), "value"))(t)
	for _, page := range []string{"secrets", "event-types", "event-type?name=order.paid", "edit-event-type?name=order.paid"} {
		name, query, _ := strings.Cut(page, "?")
		b.do(chromedp.Navigate(o.portalURL + "/console/" + name + "?tenant=acme&" + query))
		b.sees("API reference")
		b.shoot(name)
	}
	b.press("Access")
	b.press("Revoke")
	b.sees("Revoked.")
	b.do(chromedp.Navigate(forms[0]))
	b.sees("This link has ended")
	b.shoot("portal-ended")
}
