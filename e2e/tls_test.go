package e2e

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

func certificate(t *testing.T, name string, issuer *stack.Certificate) *stack.Certificate {
	return must(stack.NewCertificate(name, issuer, time.Now().AddDate(1, 0, 0)))(t)
}

// tlsSettings is a JSON member. Either certificate may be nil.
func tlsSettings(t *testing.T, authority, client *stack.Certificate) string {
	var settings wire.TLSSettings
	if authority != nil {
		settings.CA = authority.CertPEM
	}
	if client != nil {
		settings.ClientCert, settings.ClientKey = client.CertPEM, client.KeyPEM
	}
	return `"tls":` + string(must(json.Marshal(settings))(t))
}

// secretLine is a part of a certificate's key that nothing may show.
func secretLine(c *stack.Certificate) string { return strings.Split(c.KeyPEM, "\n")[1] }

// bank wants a client certificate. It answers with the name in it, and gives tokens that work for that client alone.
func bank(t *testing.T, authority *stack.Certificate, version uint16) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := r.TLS.PeerCertificates[0].Subject.CommonName
		switch token := r.Header.Get("Authorization"); {
		case r.URL.Path == "/token":
			fmt.Fprintf(w, `{"access_token":"token-of-%s"}`, name)
		case token == "" || token == "Bearer token-of-"+name:
			fmt.Fprint(w, name)
		default:
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	server.TLS, server.Config.ErrorLog = must(authority.MutualTLS())(t), log.New(io.Discard, "", 0)
	server.TLS.MaxVersion = version
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func TestEndpointsWithOtherTLSSettingsShareNoConnectionOrToken(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		t.Run(tls.VersionName(version), func(t *testing.T) {
			tn, authority := begin(t), certificate(t, "authority", nil)
			server, ann := bank(t, authority, version), certificate(t, "ann", authority)
			oauth := `"auth":{"type":"oauth2_client_credentials","clientId":"id","clientSecret":"secret","tokenUrl":"` + server.URL + `/token"}`
			want := map[string]string{}
			for settings, answer := range map[string]string{
				tlsSettings(t, authority, ann) + "," + oauth:                              "ann",
				tlsSettings(t, authority, certificate(t, "bob", authority)) + "," + oauth: "bob",
				tlsSettings(t, authority, certificate(t, "eve", nil)):                     "TLS",
				tlsSettings(t, authority, nil):                                            "TLS",
				tlsSettings(t, nil, ann):                                                  "TLS",
				`"tls":null`:                                                              "TLS",
			} {
				want[tn.endpoint(server.URL, settings, oneAttempt).ID] = answer
			}
			for range 10 {
				for _, ref := range tn.publish("a", "1").Deliveries {
					if d := tn.attempted(ref.ID, 1); d.ErrorCode != nil {
						require.Equal(t, want[ref.EndpointID], string(*d.ErrorCode), *d.ErrorMessage)
					} else {
						require.Equal(t, want[ref.EndpointID], *d.ResponseBody)
					}
				}
			}
		})
	}
}

func TestAClientKeyIsKeptAndNeverShown(t *testing.T) {
	t.Parallel()
	d, authority := deploy(t, stack.Settings{"LOG_LEVEL": "debug"}), certificate(t, "authority", nil)
	tn, server, ann := d.tenant(t), bank(t, authority, tls.VersionTLS13), certificate(t, "ann", authority)
	endpoint := tn.endpoint(server.URL, tlsSettings(t, authority, ann), oneAttempt)
	expires := wire.Time(ann.Leaf.NotAfter).String()
	require.Equal(t, []string{authority.CertPEM, ann.CertPEM, wire.Mask, expires},
		[]string{endpoint.TLS.CA, endpoint.TLS.ClientCert, endpoint.TLS.ClientKey, endpoint.TLS.ClientCertExpiresAt.String()})
	path := "/webhooks/endpoints/" + endpoint.ID
	tn.call("PATCH", path, tn.call("GET", path, "").body).is(200)
	require.Equal(t, "ann", *tn.ends(tn.send(), wire.Succeeded).ResponseBody)
	require.NotContains(t, d.dump(t)+d.logs(), secretLine(ann))
	tn.call("PATCH", path, `{"url":"https://127.0.0.1:1"}`).refuses(400, "tls.clientKey: must be given again")
	tn.patch(endpoint.ID, tlsSettings(t, authority, certificate(t, "renewed", authority)))
	require.Equal(t, "renewed", *tn.ends(tn.send(), wire.Succeeded).ResponseBody)
}

func TestTLSSettingsAsPeoplePasteThemWorkOrSayWhatIsWrong(t *testing.T) {
	tn, authority := begin(t), certificate(t, "authority", nil)
	ann, expired := certificate(t, "ann", authority), must(stack.NewCertificate("old", authority, time.Now().Add(-time.Hour)))(t)
	create := func(url string, settings wire.TLSSettings) answer {
		return tn.call("POST", "/webhooks/endpoints", string(must(json.Marshal(wire.EndpointSettings{URL: url, TLS: &settings}))(t)))
	}
	const url = "https://127.0.0.1:1"
	for _, lineEnd := range []string{"\r\n", "\n    ", " ", `\n`} {
		paste := func(text string) string { return "\ufeffBag Attributes\n" + strings.ReplaceAll(text, "\n", lineEnd) }
		saved := decode[wire.Endpoint](create(url, wire.TLSSettings{ClientCert: paste(ann.CertPEM), ClientKey: paste(ann.CertPEM + ann.KeyPEM)}).is(201))
		require.Equal(t, ann.CertPEM, saved.TLS.ClientCert)
	}
	for cause, settings := range map[string]wire.TLSSettings{
		"tls.ca: must be the text of a PEM file":         {CA: "/etc/ssl/ca.pem"},
		"tls.clientCert: must be the text of a PEM file": {ClientCert: ann.CertPEM + ann.CertPEM[:100], ClientKey: ann.KeyPEM},
		"tls.ca: is damaged":                             {CA: strings.Replace(ann.CertPEM, "\nM", "\n!", 1)},
		"tls.clientCert: holds a private key":            {ClientCert: ann.CertPEM + ann.KeyPEM, ClientKey: ann.KeyPEM},
		"tls.clientCert: expired":                        {ClientCert: expired.CertPEM, ClientKey: expired.KeyPEM},
		"tls.clientCert: is required":                    {ClientKey: ann.KeyPEM},
		"tls.clientKey: must hold the private key":       {ClientCert: ann.CertPEM},
		"tls.clientKey: is encrypted":                    {ClientCert: ann.CertPEM, ClientKey: strings.ReplaceAll(ann.KeyPEM, "PRIVATE", "ENCRYPTED PRIVATE")},
		"tls.clientKey: is masked":                       {ClientCert: ann.CertPEM, ClientKey: wire.Mask},
		"private key does not match":                     {ClientCert: authority.CertPEM, ClientKey: ann.KeyPEM},
		"the limit is 64 KiB":                            {CA: strings.Repeat(ann.CertPEM, 200)},
	} {
		require.NotContains(t, create(url, settings).refuses(400, cause).Message, secretLine(ann))
	}
	create("http://127.0.0.1:1", wire.TLSSettings{CA: authority.CertPEM}).refuses(400, "https://")
}

func TestTheConsoleTakesTLSSettingsAndWarnsBeforeTheyExpire(t *testing.T) {
	tn, authority := begin(t), certificate(t, "authority", nil)
	soon := must(stack.NewCertificate("soon", authority, time.Now().AddDate(0, 0, 20)))(t)
	s, query := signIn(tn), "?tenant="+tn.Tenant
	form := url.Values{
		"id": {"bank"}, "url": {bank(t, authority, tls.VersionTLS13).URL}, "isActive": {"on"}, "timeoutMs": {"1"},
		"tls.ca": {authority.CertPEM}, "tls.clientCert": {soon.CertPEM}, "tls.clientKey": {soon.KeyPEM},
	}
	require.NotContains(t, html.UnescapeString(s.post("/console/new-endpoint"+query, form).is(400).body), secretLine(soon))
	form.Del("timeoutMs")
	s.post("/console/new-endpoint"+query, form).is(200)
	s.form("/console/endpoints/bank/edit"+query, "/edit").with("description", "The bank").send().is(303)
	require.Equal(t, "soon", *tn.ends(tn.send(), wire.Succeeded).ResponseBody)
	pages := []string{"/console/", "/console/endpoints", "/console/endpoints/bank"}
	for _, page := range pages {
		require.Contains(t, s.get(page+query).is(200).body, "client certificate expires on "+soon.Leaf.NotAfter.UTC().Format("2 January 2006"))
	}
	tn.patch("bank", tlsSettings(t, authority, certificate(t, "renewed", authority)))
	for _, page := range pages {
		require.NotContains(t, s.get(page+query).is(200).body, "expires on")
	}
}

func TestTheCLITakesTLSFiles(t *testing.T) {
	term, authority := newTerminal(t), certificate(t, "authority", nil)
	ann := certificate(t, "ann", authority)
	term.run(0, "endpoints", "create", bank(t, authority, tls.VersionTLS13).URL, "--id", "bank",
		"--tls-cert", writeFile(t, "client.pem", ann.CertPEM), "--tls-key", writeFile(t, "client.key", ann.KeyPEM))
	require.Contains(t, term.run(0, "endpoints", "edit", "bank", "--tls-ca", writeFile(t, "ca.pem", authority.CertPEM)), "Client certificate expires")
	require.Equal(t, "ann", *term.ends(term.send(), wire.Succeeded).ResponseBody)
}
