package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/wire"
)

func TestOutboundAuthAndHeaders(t *testing.T) {
	for settings, want := range map[string]map[string]string{
		`"auth":{"type":"none"}`:                                                  {"Authorization": ""},
		`"auth":{"type":"bearer","token":"t-{{secret.A}}"}`:                       {"Authorization": "Bearer t-hidden"},
		`"auth":{"type":"api_key","header":"x-api-key","value":"{{ secret.A }}"}`: {"X-Api-Key": "hidden"},
		`"auth":{"type":"basic","username":"ann","password":"{{secret.A}}"}`:      {"Authorization": "Basic YW5uOmhpZGRlbg=="},
		`"headers":{"user-agent":"Mine/2","Accept":"*/*","X-A":"{{secret.A}}"}`:   {"User-Agent": "Mine/2", "Accept": "*/*", "X-A": "hidden"},
	} {
		t.Run(settings, func(t *testing.T) {
			tn, s := begin(t), newSink(t)
			must(tn.PutSecret(t.Context(), "A", "hidden"))(t)
			tn.endpoint(s.URL, settings)
			tn.send()
			for name, value := range want {
				require.Equal(t, value, strings.Join(s.await(1)[0].Header.Values(name), "|"))
			}
		})
	}
}

func TestNamedSecretsAreResolvedAtEachAttempt(t *testing.T) {
	tn, s := begin(t), newSink(t)
	endpoint := tn.endpoint(s.URL, `"auth":{"type":"bearer","token":"{{secret.TOKEN}}"}`)
	dead := tn.ends(tn.send(), wire.DeadLetter)
	require.Equal(t, wire.AuthFailed, *dead.ErrorCode)
	require.Contains(t, *dead.ErrorMessage, "TOKEN")
	require.Equal(t, 1, dead.Attempt)

	tn.patch(endpoint.ID, `"retryAuthFailures":true`)
	id := tn.send()
	require.Equal(t, wire.Retrying, tn.attempted(id, 1).Status)
	must(tn.PutSecret(t.Context(), "TOKEN", "first"))(t)
	must(tn.PutSecret(t.Context(), "TOKEN", "second"))(t)
	must(tn.Retry(t.Context(), id))(t)
	require.Equal(t, "Bearer second", s.await(1)[0].Header.Get("Authorization"))

	must(tn.PutSecret(t.Context(), "LONG", strings.Repeat("x", 8000)))(t)
	tn.patch(endpoint.ID, `"headers":{"X-A":"{{secret.LONG}}{{secret.LONG}}"}`)
	require.Contains(t, *tn.attempted(tn.send(), 1).ErrorMessage, "longer than 8192")
	tn.patch(endpoint.ID, `"headers":null`)

	listed := tn.call("GET", "/webhooks/secrets", "").is(200).body
	require.Contains(t, listed, `"name":"TOKEN"`)
	require.NotContains(t, listed, "second")
	tn.call("PUT", "/webhooks/secrets/TOKEN", `{"value":"a\nb"}`).refuses(400, "value")
	require.NoError(t, tn.DeleteSecret(t.Context(), "TOKEN"))
	tn.call("DELETE", "/webhooks/secrets/TOKEN", "").refuses(404, "TOKEN")
	require.Equal(t, wire.AuthFailed, *tn.attempted(tn.send(), 1).ErrorCode)
}

func TestASecretInTheURLIsSentAndNeverShown(t *testing.T) {
	const secret = "T01/B02/a+b c?&#"
	tn, s := begin(t), newSink(t, func(w http.ResponseWriter, h hit) {
		http.Redirect(w, h.Request, h.RequestURI+"&next="+url.QueryEscape(h.RequestURI), http.StatusFound)
	})
	endpoint := tn.endpoint(s.URL+"/services/{{ secret.HOOK }}?key={{secret.HOOK}}", oneAttempt, `"successStatuses":[302]`)
	require.Contains(t, *tn.ends(tn.send(), wire.DeadLetter).ErrorMessage, "url needs the secret HOOK")
	must(tn.PutSecret(t.Context(), "HOOK", secret))(t)
	d := tn.ends(tn.send(), wire.Succeeded)
	require.Equal(t, "/services/"+secret, s.got()[0].URL.Path)
	require.Equal(t, url.Values{"key": {secret}}, s.got()[0].URL.Query())
	require.Equal(t, s.URL+"/services/{{secret.HOOK}}?key={{secret.HOOK}}", d.Attempts[0].URL)
	path := "/webhooks/endpoints/" + endpoint.ID
	require.NotContains(t, tn.call("GET", "/webhooks/deliveries/"+d.ID, "").body+tn.call("POST", path+"/dry-run", `{"type":"a","data":1}`).is(200).body, "B02%")

	for _, bad := range []string{s.URL + "/{{data.id}}", s.URL + "/{{secret.A", "http://{{secret.A}}/", "http://a:{{secret.A}}@127.0.0.1/", s.URL + "/#{{secret.A}}"} {
		tn.call("PATCH", path, `{"url":"`+bad+`"}`).refuses(400, "{{secret.NAME}}")
	}
	link := must(tn.CreatePortalLink(t.Context(), wire.NewPortalLink{}))(t)
	portal := tn.as(link.URL[strings.Index(link.URL, "token=")+len("token="):], "")
	portal.call("POST", "/webhooks/endpoints", `{"url":"`+s.URL+`/{{secret.HOOK}}"}`).refuses(403, "url")
	portal.call("PATCH", path, `{"url":"`+s.URL+`/mine/{{secret.HOOK}}"}`).refuses(403, "url")
	tn.patch(endpoint.ID, `"url":"https://127.0.0.1:1/{{secret.HOOK}}"`)
	portal.call("PATCH", path, "{"+tlsSettings(t, certificate(t, "mine", nil), nil)+"}").refuses(403, "tls")
	portal.patch(endpoint.ID, `"description":"this may change"`)
}

func TestContentTypeMayBeAnotherJSONType(t *testing.T) {
	const cloudEvents = "application/cloudevents+json; charset=UTF-8"
	tn, s := begin(t), newSink(t)
	endpoint := tn.endpoint(s.URL, `"headers":{"content-type":"`+cloudEvents+`"}`)
	require.Equal(t, cloudEvents, tn.patch(endpoint.ID, `"url":"`+strings.Replace(s.URL, "127.0.0.1", "localhost", 1)+`"`).Headers["content-type"], "it is no credential")
	tn.send()
	require.Equal(t, []string{cloudEvents}, s.await(1)[0].Header.Values("Content-Type"))
	for _, untrue := range []string{"text/plain", "application/json; charset=utf-16", "json", ""} {
		tn.call("PATCH", "/webhooks/endpoints/"+endpoint.ID, `{"headers":{"Content-Type":"`+untrue+`"}}`).refuses(400, "JSON type")
	}
}

func issueTokens(lifetimeSeconds int) func(http.ResponseWriter, hit) {
	return func(w http.ResponseWriter, h hit) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"access-token-%d","token_type":"bearer","expires_in":%d}`, h.number, lifetimeSeconds)
	}
}

func oauthVia(tokens *sink) string {
	return `"auth":{"type":"oauth2_client_credentials","tokenUrl":"` + tokens.URL +
		`","clientId":"client","clientSecret":"client-secret","scope":"a b","params":{"audience":"orders"}}`
}

// Tokens are cached in each worker, so these counts need a deployment with one.
func TestOAuth2Tokens(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)

	t.Run("one fetch serves every attempt, until a 401", func(t *testing.T) {
		tn, s, tokens := d.tenant(t), newSink(t), heldSink(t, issueTokens(3600))
		endpoint := tn.endpoint(s.URL, oauthVia(tokens), longWait, `"timeoutMs":60000`)
		tn.flood(50)
		fetch := tokens.await(1)[0]
		tokens.open()
		tn.drained(endpoint.ID)
		require.Len(t, tokens.got(), 1)
		require.Equal(t, url.Values{"grant_type": {"client_credentials"}, "scope": {"a b"}, "audience": {"orders"}}, must(url.ParseQuery(fetch.body))(t))
		id, secret, _ := fetch.BasicAuth()
		require.Equal(t, "client client-secret", id+" "+secret)
		require.Equal(t, "Bearer access-token-1", s.got()[49].Header.Get("Authorization"))

		s.status.Store(401)
		require.Equal(t, wire.HTTPStatus, *tn.attempted(tn.send(), 1).ErrorCode)
		require.Equal(t, "Bearer access-token-2", s.await(52)[51].Header.Get("Authorization"))
		for range 10 {
			tn.attempted(tn.send(), 1)
		}
		require.Len(t, tokens.got(), 2, "the last new token did not help")
		require.Len(t, s.got(), 62)
	})

	for _, status := range []int{401, 403} {
		t.Run(fmt.Sprint("a token that lapses without a word is renewed in the attempt after a ", status), func(t *testing.T) {
			tokens := newSink(t, func(w http.ResponseWriter, h hit) { fmt.Fprintf(w, `{"access_token":"%d"}`, h.number) })
			var valid atomic.Int64
			tn, s := d.tenant(t), newSink(t, func(w http.ResponseWriter, h hit) {
				if h.Header.Get("Authorization") != fmt.Sprint("Bearer ", valid.Load()) {
					w.WriteHeader(status)
				}
			})
			tn.endpoint(s.URL, oauthVia(tokens), profile("fire"))
			for range 4 {
				valid.Add(1)
				require.Equal(t, 1, tn.ends(tn.send(), wire.Succeeded).Attempt)
			}
			require.Len(t, tokens.got(), 4)
		})
	}

	t.Run("one payload that is forbidden does not stop renewals", func(t *testing.T) {
		var lapsed atomic.Bool
		tn, s := d.tenant(t), newSink(t, func(w http.ResponseWriter, h hit) {
			if h.field("data").Raw == "403" || lapsed.Load() && h.Header.Get("Authorization") != "Bearer access-token-3" {
				w.WriteHeader(http.StatusForbidden)
			}
		})
		tn.endpoint(s.URL, oauthVia(newSink(t, issueTokens(3600))), oneAttempt)
		tn.ends(tn.send(), wire.Succeeded)
		tn.ends(tn.publish("a", "403").Deliveries[0].ID, wire.DeadLetter)
		tn.ends(tn.send(), wire.Succeeded)
		lapsed.Store(true)
		tn.ends(tn.send(`"deliverAt":"`+wire.Time(time.Now().Add(1100*time.Millisecond)).String()+`"`), wire.Succeeded)
	})

	t.Run("each way to write a token", func(t *testing.T) {
		for _, answer := range []string{
			`{"access_token":"t","expires_in":3600.0}`, `{"access_token":"t","expires_in":"3600"}`, `{"access_token":"t","expires_in":null}`,
			`{"access_token":"t","expires_in":1e300}`, "access_token=t&expires_in=3600",
		} {
			tn, s, tokens := d.tenant(t), newSink(t), newSink(t, func(w http.ResponseWriter, _ hit) { fmt.Fprint(w, answer) })
			tn.endpoint(s.URL, oauthVia(tokens), oneAttempt)
			tn.ends(tn.send(), wire.Succeeded)
			tn.ends(tn.send(), wire.Succeeded)
			require.Equal(t, "Bearer t", s.got()[1].Header.Get("Authorization"))
			require.Len(t, tokens.got(), 1, answer)
		}
	})

	t.Run("each way to send the secret", func(t *testing.T) {
		for clientAuth, want := range map[string]string{"basic": "s%2B%3D|", "basic_unescaped": "s+=|", "post": "|s+="} {
			tn, tokens := d.tenant(t), newSink(t, issueTokens(3600))
			tn.endpoint(newSink(t).URL, strings.Replace(oauthVia(tokens), `"client-secret"`, `"s+=","clientAuth":"`+clientAuth+`"`, 1))
			tn.ends(tn.send(), wire.Succeeded)
			_, asBasic, _ := tokens.got()[0].BasicAuth()
			require.Equal(t, want, asBasic+"|"+must(url.ParseQuery(tokens.got()[0].body))(t).Get("client_secret"))
		}
	})

	t.Run("an expired token is renewed", func(t *testing.T) {
		tn, s := d.tenant(t), newSink(t)
		tn.endpoint(s.URL, oauthVia(newSink(t, issueTokens(1))))
		tn.ends(tn.send(), wire.Succeeded)
		tn.send(`"deliverAt":"` + wire.Time(time.Now().Add(time.Second)).String() + `"`)
		require.Equal(t, "Bearer access-token-2", s.await(2)[1].Header.Get("Authorization"))
	})

	t.Run("a token from the receiver's own origin doubles nothing", func(t *testing.T) {
		const total = 50
		tn, s := d.tenant(t), newSink(t, issueTokens(-1))
		tn.endpoint(s.URL+"/hook", oauthVia(s))
		for range total {
			tn.ends(tn.send(), wire.Succeeded)
		}
		require.Len(t, s.got(), 2*total, "a fetch and a webhook for each")
	})

	t.Run("a failed fetch is a dead letter with the reason and no secret", func(t *testing.T) {
		tn, s := d.tenant(t), newSink(t)
		tn.endpoint(s.URL, oauthVia(newSink(t, func(w http.ResponseWriter, _ hit) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error":"invalid_client","error_description":"client-secret is wrong"}`)
		})))
		dead := tn.ends(tn.send(), wire.DeadLetter)
		require.Equal(t, wire.AuthFailed, *dead.ErrorCode)
		require.Contains(t, *dead.ErrorMessage, "401 Unauthorized invalid_client ******** is wrong")
		require.Equal(t, 1, dead.Attempt)
		require.Empty(t, s.got())
	})
}

// strictTokens takes the client's secret only as Basic auth, and answers the first requests with a status.
func strictTokens(status, failures, lifetimeSeconds int) func(http.ResponseWriter, hit) {
	return func(w http.ResponseWriter, h hit) {
		if _, _, basic := h.BasicAuth(); !basic {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error":"invalid_client"}`)
		} else if h.number <= failures {
			w.WriteHeader(status)
		} else {
			issueTokens(lifetimeSeconds)(w, h)
		}
	}
}

func TestOnlyATokenServersRefusalIsADeadLetterAtOnce(t *testing.T) {
	for _, c := range []struct {
		profile string
		status  int
		retried bool
	}{
		{"mailingcore", 503, true}, {"standard", 503, true}, {"mailingcore", 500, true}, {"standard", 429, true}, {"mailingcore", 408, true},
		{"mailingcore", 400, false}, {"standard", 403, false}, {"fire", 503, false},
	} {
		t.Run(fmt.Sprint(c.profile, c.status), func(t *testing.T) {
			tn := begin(t)
			tn.endpoint(newSink(t).URL, oauthVia(newSink(t, strictTokens(c.status, 1, 3600))), `"profile":"`+c.profile+`"`, `"retryDelaysMs":[0]`)
			want := map[bool]wire.Status{true: wire.Succeeded, false: wire.DeadLetter}[c.retried]
			first := tn.ends(tn.send(), want).Attempts[0]
			require.Equal(t, wire.AuthFailed, *first.ErrorCode)
			if c.retried || c.profile == "fire" {
				require.Contains(t, *first.ErrorMessage, fmt.Sprint("answered ", c.status))
			}
		})
	}
	t.Run("down", func(t *testing.T) {
		tn, tokens := begin(t), newSink(t)
		tokens.Close()
		tn.endpoint(newSink(t).URL, oauthVia(tokens), longWait)
		require.Equal(t, wire.Retrying, tn.attempted(tn.send(), 1).Status)
	})
	t.Run("one that wants the secret in the form", func(t *testing.T) {
		tn := begin(t)
		tn.endpoint(newSink(t).URL, oneAttempt, oauthVia(newSink(t, func(w http.ResponseWriter, h hit) {
			if !strings.Contains(h.body, "client_secret=") {
				w.WriteHeader(http.StatusBadRequest)
			}
			issueTokens(3600)(w, h)
		})))
		tn.ends(tn.send(), wire.Succeeded)
	})
}

func TestAValidTokenStaysInUseWhileItsRenewalFails(t *testing.T) {
	t.Parallel()
	const lifetime = 40 // it is renewed in its last four seconds
	d := deploy(t, nil)
	var checks []func()
	for _, outage := range []func(http.ResponseWriter, hit){
		func(w http.ResponseWriter, _ hit) { w.WriteHeader(http.StatusServiceUnavailable) },
		func(_ http.ResponseWriter, h hit) { <-h.Context().Done() },
	} {
		tn, s, tokens := d.tenant(t), newSink(t), newSink(t, func(w http.ResponseWriter, h hit) {
			if h.number == 1 {
				issueTokens(lifetime)(w, h)
			} else {
				outage(w, h)
			}
		})
		tn.endpoint(s.URL, oauthVia(tokens), oneAttempt)
		tn.ends(tn.send(), wire.Succeeded)
		late := tn.send(`"deliverAt":"` + wire.Time(s.got()[0].at.Add(lifetime*time.Second*9/10)).String() + `"`)
		checks = append(checks, func() {
			tn.ends(late, wire.Succeeded)
			require.Equal(t, "Bearer access-token-1", s.got()[1].Header.Get("Authorization"))
			tokens.await(2)
		})
	}
	for _, check := range checks {
		check()
	}
}
