package e2e

import (
	"html"
	"os/exec"
	"path/filepath"
	"regexp"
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

func TestEachSnippetVerifiesItsEndpoint(t *testing.T) {
	tn := begin(t)
	s, snippet := signIn(tn), regexp.MustCompile(`(?s)data-file="(.*?)"><code>(.*?)</code>`)
	for i, format := range [][2]string{{"mailingcore", "hmac"}, {"fire", "hmac"}, {"standard", "hmac"}, {"svix", "ed25519"}} {
		endpoint := tn.endpoint(unusedURL, profile(format[0]), oneAttempt, `"signing":"`+format[1]+`"`)
		key := endpoint.Secret
		if endpoint.PublicKey != nil {
			key = *endpoint.PublicKey
		}
		setup := "/console/endpoints/" + endpoint.ID + "/setup?tenant=" + tn.Tenant
		found := snippet.FindAllStringSubmatch(s.get(setup).is(200).body, -1)
		require.Len(t, found, 3)
		var addresses []string
		for _, match := range found {
			file, address := writeFile(t, match[1], html.UnescapeString(match[2])), stack.FreeAddress()
			cmd := exec.Command(map[string]string{".mjs": "node", ".py": "/usr/bin/python3", ".go": file + ".exe"}[filepath.Ext(file)], file) // Debian's has cryptography
			if filepath.Ext(file) == ".go" {
				output, err := exec.Command("go", append(append([]string{"build", "-o", cmd.Path}, buildFlags()...), file)...).CombinedOutput()
				require.NoError(t, err, "%s", output)
			}
			cmd.Env = stack.Settings{"$PORT": strings.Split(address, ":")[1], "$WEBHOOK_KEY": key}.Environment()
			require.NoError(t, must(newStack(t).Start(cmd))(t).AwaitPort(address), i)
			addresses = append(addresses, address)
		}
		answers := func(want string) {
			for _, address := range addresses {
				tn.patch(endpoint.ID, `"url":"http://`+address+`"`)
				require.Contains(t, s.form(setup, "/setup").send().is(200).body, want, format)
			}
		}
		answers("Your receiver answered 204")
		must(tn.RotateSecret(t.Context(), endpoint.ID, wire.Rotation{}))(t)
		answers("Your receiver answered 204")
		must(tn.RotateSecret(t.Context(), endpoint.ID, wire.Rotation{OverlapSeconds: new(0)}))(t)
		answers("the receiver answered 401")
	}
}
