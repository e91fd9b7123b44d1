package e2e

import (
	"bytes"
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

const oneAttempt = `"retryDelaysMs":[]`

func TestDataArrivesByteForByte(t *testing.T) {
	for name, data := range map[string]string{
		"numbers":  `{"z":1,"a":90071992547409931,"p":1.10,"e":1e3}`,
		"text":     `["<b>a&b</b>","` + "\u2028" + `","\u0000","\ud800","\u00e9","é"]`,
		"repeated": `{"a":1,"a":2}`,
		"null":     `null`,
		"largest":  `"` + strings.Repeat("x", 1<<20-2) + `"`,
		"spacing":  "{ \"a\" :\t[ 1 ,\r\n2 ] }",
	} {
		t.Run(name, func(t *testing.T) {
			tn, s := begin(t), newSink(t, failFirst(1))
			endpoint := tn.endpoint(s.URL, `"retryDelaysMs":[0]`)
			accepted := must(tn.Publish(t.Context(), wire.NewEvent{Type: "a", Data: []byte(data)}))(t)
			d := tn.ends(accepted.Deliveries[0].ID, wire.Succeeded)
			must(tn.Replay(t.Context(), d.ID))(t)
			for _, h := range s.await(3) {
				require.True(t, strings.HasSuffix(h.body, `,"data":`+data+"}"), "%.200s", h.body)
				require.NoError(t, verifies(h, endpoint.Secret))
			}
			require.Equal(t, s.got()[0].body, string(d.Payload))
			require.Equal(t, data, string(must(tn.Event(t.Context(), accepted.ID))(t).Data))
		})
	}
}

func TestAnyAnswerMakesAReadableRow(t *testing.T) {
	for body, want := range map[string]string{
		"a\x00b\xffc":                        "a\ufffdb\ufffdc",
		strings.Repeat("x", 4095) + "é more": strings.Repeat("x", 4095),
		strings.Repeat("\x00", 5000):         strings.Repeat("\ufffd", 1365),
	} {
		t.Run("", func(t *testing.T) {
			tn := begin(t)
			s := newSink(t, func(w http.ResponseWriter, _ hit) { _, _ = io.WriteString(w, body) })
			tn.endpoint(s.URL)
			d := tn.ends(tn.send(), wire.Succeeded)
			require.Equal(t, want, *d.ResponseBody)
			require.True(t, utf8.ValidString(*d.ResponseBody))
			require.Len(t, s.got(), 1)
		})
	}
}

func TestAHugeAnswerIsNotRead(t *testing.T) {
	tn, written := begin(t), make(chan int, 1)
	s := newSink(t, func(w http.ResponseWriter, _ hit) {
		megabytes := 0
		for chunk := bytes.Repeat([]byte("x"), 1<<20); megabytes < 1024; megabytes++ {
			if _, err := w.Write(chunk); err != nil {
				break
			}
		}
		written <- megabytes
	})
	tn.endpoint(s.URL)
	require.Len(t, *tn.ends(tn.send(), wire.Succeeded).ResponseBody, 4096)
	require.Less(t, <-written, 64, "no more than the sockets hold")
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	tn := begin(t)
	s := newSink(t, func(w http.ResponseWriter, h hit) {
		if h.URL.Path != "/moved" {
			http.Redirect(w, h.Request, "/moved", http.StatusFound)
		}
	})
	endpoint := tn.endpoint(s.URL, oneAttempt)
	dead := tn.ends(tn.send(), wire.DeadLetter)
	require.Equal(t, 302, *dead.StatusCode)
	require.Contains(t, *dead.ErrorMessage, "pointed to /moved")
	tn.patch(endpoint.ID, `"successStatuses":[302]`)
	require.Equal(t, "/moved", *tn.ends(tn.send(), wire.Succeeded).Location)
	require.Len(t, s.got(), 2)
	tn.call("PATCH", "/webhooks/endpoints/"+endpoint.ID, `{"successStatuses":[302,30]}`).refuses(400, "successStatuses[1]")
}

func TestTheHostHeaderIsTheNameThatWasDialled(t *testing.T) {
	tn, s := begin(t), newSink(t)
	tn.endpoint(strings.Replace(s.URL, "127.0.0.1", "ＬＯＣＡＬhost", 1), oneAttempt)
	tn.ends(tn.send(), wire.Succeeded)
	require.Equal(t, strings.Replace(s.Listener.Addr().String(), "127.0.0.1", "localhost", 1), s.got()[0].Host)
}

func TestTheURLIsSentAsTyped(t *testing.T) {
	for typed, want := range map[string]string{
		"/a%2Fb?q=%22x%22":      "/a%2Fb?q=%22x%22",
		"/a%2fb|c/../d?x=a+b&&": "/a%2fb|c/../d?x=a+b&&",
		"//twice":               "//twice",
		"?only=query#fragment":  "/?only=query",
		"/caffè?q=è":            "/caff%C3%A8?q=%C3%A8",
	} {
		t.Run(typed, func(t *testing.T) {
			tn, s := begin(t), newSink(t)
			endpoint := tn.endpoint(strings.Replace(s.URL, "//", "//ann:p%40ss@", 1) + typed)
			require.Equal(t, s.URL+typed, endpoint.URL)
			require.Equal(t, s.URL+typed, tn.ends(tn.send(), wire.Succeeded).Attempts[0].URL)
			h := s.await(1)[0]
			require.Equal(t, want, h.RequestURI)
			user, password, _ := h.BasicAuth()
			require.Equal(t, "ann:p@ss", user+":"+password)
		})
	}
}

func hangUp(w http.ResponseWriter) {
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		_ = conn.Close()
	}
}

func TestAClosedKeepAliveConnectionSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	tn := deploy(t, nil).tenant(t) // one worker, so that the connection is reused
	s := newSink(t, func(w http.ResponseWriter, h hit) {
		if h.number == 2 {
			hangUp(w)
		}
	})
	tn.endpoint(s.URL, oneAttempt)
	tn.ends(tn.send(), wire.Succeeded)
	require.Equal(t, 1, tn.ends(tn.send(), wire.Succeeded).Attempt)
	hits := s.got()
	require.Len(t, hits, 3)
	require.Equal(t, hits[0].RemoteAddr, hits[1].RemoteAddr)
	require.NotEqual(t, hits[1].RemoteAddr, hits[2].RemoteAddr)
}

func tlsServer(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2, server.TLS, server.Config.ErrorLog = true, &tls.Config{NextProtos: []string{"h2", "http/1.1"}}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func TestEachKindOfFailureIsNamedAndRetried(t *testing.T) {
	for name, c := range map[string]struct {
		url  func(*testing.T) string
		want wire.ErrorCode
	}{
		"silence":               {func(t *testing.T) string { return heldSink(t).URL }, wire.Timeout},
		"refused":               {func(*testing.T) string { return "http://" + stack.FreeAddress() }, wire.Network},
		"hung up":               {func(t *testing.T) string { return newSink(t, func(w http.ResponseWriter, _ hit) { hangUp(w) }).URL }, wire.Network},
		"untrusted certificate": {func(t *testing.T) string { return tlsServer(t, http.NotFoundHandler()).URL }, wire.TLS},
		"https to a plain port": {func(t *testing.T) string { return strings.Replace(newSink(t).URL, "http", "https", 1) }, wire.TLS},
		// No resolver is asked about a name with a label this long.
		"impossible name": {func(*testing.T) string { return "http://" + strings.Repeat("a", 70) + ".invalid" }, wire.DNS},
	} {
		t.Run(name, func(t *testing.T) {
			tn, timeout := begin(t), `"timeoutMs":30000`
			if c.want == wire.Timeout {
				timeout = `"timeoutMs":100`
			}
			tn.endpoint(c.url(t), timeout, `"retryDelaysMs":[0]`)
			d := tn.ends(tn.send(), wire.DeadLetter)
			require.Equal(t, c.want, *d.ErrorCode, *d.ErrorMessage)
			require.Equal(t, 2, d.Attempt)
			require.Nil(t, d.StatusCode)
			require.Nil(t, d.ResponseBody)
		})
	}
}

func TestEachEndpointKeepsItsOwnSchedule(t *testing.T) {
	tn, s := begin(t), failingSink(t, 500)
	want := map[string]int{}
	for attempts, waits := range map[int]string{1: "[]", 2: "[30]", 4: "[0,10,20]"} {
		want[tn.endpoint(s.URL, `"retryDelaysMs":`+waits).ID] = attempts
	}
	for _, ref := range tn.publish("a", "1").Deliveries {
		require.Equal(t, want[ref.EndpointID], tn.ends(ref.ID, wire.DeadLetter).Attempt)
	}
	require.Len(t, s.got(), 7)
}

func TestARetryKeepsItsBodyAndUsesTheCurrentURLAndSecret(t *testing.T) {
	tn, broken, mended := begin(t), failingSink(t, 500), newSink(t)
	endpoint := tn.endpoint(broken.URL, `"retryDelaysMs":[600000]`)
	id := tn.send()
	tn.attempted(id, 1)
	const secret = "whsec_bmV3IHNlY3JldCBmb3IgdGhpcyB0ZXN0"
	tn.patch(endpoint.ID, `"url":"`+mended.URL+`","method":"put","secret":"`+secret+`","bodyTemplate":{"total":"{{data.total}}"}`)
	must(tn.Retry(t.Context(), id))(t)
	h := mended.await(1)[0]
	require.Equal(t, broken.got()[0].body, h.body)
	require.Equal(t, "PUT", h.Method)
	require.NoError(t, verifies(h, secret))

	require.Equal(t, h.body, string(tn.ends(id, wire.Succeeded).Payload))
	must(tn.Replay(t.Context(), id))(t)
	require.JSONEq(t, `{"total":120}`, mended.await(2)[1].body)
}

func TestDeliverAt(t *testing.T) {
	tn, s := begin(t), newSink(t)
	tn.endpoint(s.URL)
	at := time.Now().Add(1500 * time.Millisecond)
	soon, later := tn.send(`"deliverAt":"`+at.Format(time.RFC3339Nano)+`"`), tn.send(`"deliverAt":"2100-01-01T01:00:00+01:00"`)
	tn.ends(soon, wire.Succeeded)
	require.False(t, s.await(1)[0].at.Before(at))
	tn.ends(tn.send(`"deliverAt":"2020-01-01T00:00:00Z"`), wire.Succeeded)

	d := tn.delivery(later)
	require.Equal(t, wire.Pending, d.Status)
	require.Equal(t, "2100-01-01T00:00:00.000Z", d.NextAttemptAt.String())
	require.Nil(t, d.WaitingFor)
	must(tn.Retry(t.Context(), later))(t)
	tn.ends(later, wire.Succeeded)
}

func TestTheGuardIsClosedByDefault(t *testing.T) {
	t.Parallel()
	s, proxy := newSink(t), newSink(t)
	d := deploy(t, stack.Settings{"$HTTP_PROXY": proxy.URL, "$HTTPS_PROXY": proxy.URL})
	tn := d.tenant(t)
	savedEarlier := tn.endpoint(s.URL, `"events":["earlier"]`)
	d.Stop()
	d.Settings["DEV"] = "false"
	require.NoError(t, d.Start())

	create := func(members string) answer { return tn.call("POST", "/webhooks/endpoints", "{"+members+"}") }
	for _, url := range []string{"https://127.0.0.1/", "https://[::1]/", "https://[::ffff:127.0.0.1]/", "https://2130706433/", "https://0x7f.1/", "http://localhost/"} {
		require.Equal(t, "BLOCKED_URL", create(`"url":"`+url+`"`).refuses(400, "url").Code, url)
	}
	byName := strings.Replace(s.URL, "http://127.0.0.1", "https://localhost", 1)
	oauth := func(tokenURL string) string {
		return `"auth":{"type":"oauth2_client_credentials","clientId":"a","clientSecret":"b","tokenUrl":"` + tokenURL + `"}`
	}
	require.Equal(t, "BLOCKED_URL", create(`"url":"`+byName+`",`+oauth("https://127.0.0.1/")).refuses(400, "auth.tokenUrl").Code)

	tn.endpoint(byName)
	tn.endpoint(byName, oauth(byName), `"retryAuthFailures":true`)
	tn.patch(savedEarlier.ID, `"description":"can still be edited"`)
	deliveries := tn.publish("earlier", "1").Deliveries
	require.Len(t, deliveries, 3)
	for _, ref := range deliveries {
		dead := tn.ends(ref.ID, wire.DeadLetter)
		require.Equal(t, wire.BlockedURL, *dead.ErrorCode)
		require.Equal(t, 1, dead.Attempt)
	}
	require.Empty(t, s.got())
	require.Empty(t, proxy.got())

	d.Stop()
	d.Settings["ALLOW_NETWORKS"], d.Settings["ALLOW_HTTP"] = "127.0.0.1/32", "true"
	require.NoError(t, d.Start())
	tn.ends(must(tn.TestEndpoint(t.Context(), savedEarlier.ID))(t).Deliveries[0].ID, wire.Succeeded)
	create(`"url":"http://127.0.0.2/"`).refuses(400, "url")
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
