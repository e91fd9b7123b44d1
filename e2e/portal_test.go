package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

const logo = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 10 10"><circle cx="5" cy="5" r="5" fill="#0d7549"/></svg>`

func TestThePortalHasTheOperatorsBrandAndOnlyItCanBeFramed(t *testing.T) {
	t.Parallel()
	tn := deploy(t, stack.Settings{
		"PORTAL_ORIGINS": "https://App.example.com/, http://localhost:3000", "PORTAL_NAME": markup, "PORTAL_COLOR": "0d7549", "PORTAL_LOGO": writeFile(t, "logo.svg", logo),
	}).tenant(t)
	tn.endpoint(failingSink(t, 410).URL, profile("standard"))
	tn.endpoint("", `"kind":"poll"`, `"events":["none"]`)
	tn.ends(tn.send(), wire.DeadLetter)
	nobody := tn.as("", "")
	link := strings.TrimPrefix(must(tn.CreatePortalLink(t.Context(), wire.NewPortalLink{}))(t).URL, tn.URL)
	customer := sessionFrom(tn, nobody.call("GET", link, "", "Sec-Fetch-Dest", "document"))
	pages, _ := crawl(t, customer)
	require.Greater(t, len(pages), 15)
	for path, body := range pages {
		require.NotRegexp(t, `(?i)recapito|<img src=x|logo\.svg`, body, path)
	}
	require.Contains(t, pages["/portal/brand.css"], "#0d7549")
	require.Equal(t, logo, pages["/portal/logo"])
	require.NotContains(t, customer.get("/console/endpoints/none").is(404).body, "X-Tenant-Id")

	const policy = "Content-Security-Policy"
	require.Regexp(t, "frame-ancestors https://app.example.com http://localhost:3000$", customer.get("/console/").header.Get(policy))
	admin := signIn(tn)
	for _, path := range []string{"/console/", "/console/sign-in", "/console/access", "/console/none", "/docs", "/queues/"} {
		require.Contains(t, admin.get(path).header.Get(policy), "frame-ancestors 'none'", path)
	}
	// No key but a link's opens a page that can be framed.
	_, sealed, _ := strings.Cut(admin.cookie, "=")
	admin.get("/portal/" + sealed + "/").is(401)
	admin.get(customer.root + "/").is(401)
	nobody.call("GET", "/console/portal?token="+tn.Key, "").is(401)
	session{nobody: nobody, root: customer.root}.get("/console/").is(401)

	for setting, bad := range map[string]string{"ORIGINS": "https://*.example.com", "COLOR": "red; }", "LOGO": "https://example.com/logo.png"} {
		output, code := runToEnd(t, newStack(t), stack.Settings{"PORTAL_" + setting: bad, "DATA_DIR": t.TempDir(), "LISTEN": stack.FreeAddress()}, "serve")
		require.NotZero(t, code)
		require.Contains(t, output, "RECAPITO_PORTAL_"+setting)
	}
}
