package webhook

import (
	"encoding/json"
	"errors"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/recapito-dev/recapito/wire"
)

func anyURL(string, *url.URL) error { return nil }

func render(t require.TestingT, template, data string) (string, error) {
	format, err := NewFormat(NewID(), "", []byte(template))
	if err != nil {
		return "", err
	}
	event := &Event{Tenant: "acme", OwnID: "e1", Type: "a.b", Data: []byte(data), Labels: map[string]string{"a.b": `"`}}
	body, err := (&Delivery{Event: event, Format: format, EndpointID: "ep"}).Body()
	if err == nil {
		require.True(t, json.Valid(body), "%s", body)
	}
	return string(body), err
}

func TestTemplates(t *testing.T) {
	const data = `{"n":1.10,"s":"a\"\ud800","list":[{"x":null},true],"#":1,"a*":2,"a.b":3,"a":{"b":4},"o":{"k": "v"}}`
	for template, want := range map[string]string{
		`"{{data}}"`: data,
		`["{{data.n}}", "{{ data.list.1 }}", "{{data.list.0.x}}", "{{data.list.9}}", "{{data.s.x}}"]`:                  `[1.10,true,null,null,null]`,
		`"n={{data.n}} s={{data.s}} o={{data.o}} none={{data.none}}{{data.list.0.x}}"`:                                 `"n=1.10 s=a\"\ud800 o={\"k\": \"v\"} none="`,
		`{"{{data.n}}": "{{labels.a.b}}", "all": "{{labels}}", "none": "{{labels.x}}"}`:                                `{"1.10":"\"","all":{"a.b":"\""},"none":null}`,
		`["{{event.id}}", "{{event.type}}", "{{endpoint.id}}", "{{tenantId}}"]`:                                        `["e1","a.b","ep","acme"]`,
		`["{{data[\"a.b\"]}}", "{{ data['a.b'] }}", "{{data.list[0].x}}", "{{data[\"o\"].k}}", "{{labels[\"a.b\"]}}"]`: `[3,3,null,"v","\""]`,
		`["{{data.#}}", "{{data.list.#}}", "{{data.a*}}", "{{data.*}}", "{{data.@this}}"]`:                             `[1,null,2,null,null]`,
	} {
		got, err := render(t, template, data)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	_, err := render(t, `"`+strings.Repeat("{{data}}", 5)+`"`, `"`+strings.Repeat("x", 1<<20)+`"`)
	require.ErrorContains(t, err, "4 MiB")
}

func FuzzATemplateAlwaysGivesJSON(f *testing.F) {
	f.Add(`{"{{data.a}}":["{{data.a.0}}","x{{data}}\u0041"]}`, `{"a":["\\","\u0000"]}`)
	f.Add(`"{{data.0}}{{labels}}"`, `[{"\"":1e3}]`)
	f.Add(`"{{data.a}}"`, `"{\"a\":1}"`)
	f.Fuzz(func(t *testing.T, template, data string) {
		var event wire.NewEvent
		if Decode([]byte(`{"data":`+data+`}`), &event) == nil && checkData(event.Data) == nil && template != "" {
			_, _ = render(t, template, string(event.Data)) // it checks whatever it renders
		}
	})
}

func FuzzAnEndpointIsAcceptedWholeOrRefused(f *testing.F) {
	f.Add(`{"url":"https://a:b@example.com/x?y#z","events":["a.*"],"retryOnFailure":true,"headers":{"A":"{{secret.B}}"}}`)
	f.Add(`{"url":"https://[::1]:8","auth":{"type":"api_key","header":"K","value":"v"},"filter":"data.a > 1","bodyTemplate":["{{data.a}}"]}`)
	f.Fuzz(func(t *testing.T, body string) {
		var patch EndpointPatch
		var e *Endpoint
		err := Decode([]byte(body), &patch)
		if err == nil {
			e, err = NewEndpoint("acme", patch, anyURL)
		}
		if err != nil {
			_, refused := errors.AsType[*Refusal](err)
			require.True(t, refused, "%v", err)
			return
		}
		// What it shows can be sent back, and changes nothing.
		shown, hidden := e.View(time.Now()), e.Settings.Auth
		encoded, err := json.Marshal(shown)
		require.NoError(t, err)
		require.NoError(t, Decode(encoded, &patch))
		delete(patch, "retryOnFailure")
		delete(patch, "retryCount")
		require.NoError(t, e.Edit(patch, anyURL))
		require.Equal(t, hidden, e.Settings.Auth)
		require.Equal(t, shown.URL, e.Settings.URL)
		target, err := url.Parse(e.Settings.URL)
		require.NoError(t, err)
		require.Nil(t, target.User)
	})
}

func FuzzAnExcerptIsShortValidText(f *testing.F) {
	f.Add("a\x00\xffé", uint8(5))
	f.Fuzz(func(t *testing.T, raw string, limit uint8) {
		text := Excerpt(raw, int(limit))
		require.True(t, len(text) <= int(limit) && utf8.ValidString(text) && !strings.Contains(text, "\x00"), "%q", text)
	})
}

func TestPatternsAgreeWithRegexp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, text := rapid.StringMatching(`[ab.*]{0,7}`).Draw(t, "pattern"), rapid.StringMatching(`[ab.]{0,7}`).Draw(t, "text")
		want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(text)
		require.Equal(t, want, matchesPattern(pattern, text))
	})
}

func TestNoWaitIsCutShort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		format, err := NewFormat(NewID(), rapid.SampledFrom(ProfileNames()).Draw(t, "profile"), nil)
		require.NoError(t, err)
		waits := append([]int64{}, rapid.SliceOfN(rapid.Int64Range(0, maxRetryDelay), 0, 5).Draw(t, "waits")...)
		d := &Delivery{Format: format, Attempts: rapid.IntRange(0, 6).Draw(t, "attempts")}
		outcome := Outcome{
			ErrorCode: wire.HTTPStatus, StatusCode: rapid.SampledFrom([]int{302, 404, 429, 500, 503}).Draw(t, "status"),
			FinishedAt: time.Unix(0, rapid.Int64Range(0, 4e18).Draw(t, "now")), RetryAfter: time.Duration(rapid.Int64().Draw(t, "retryAfter")),
		}
		decision := Decide(d, &Endpoint{Format: format, Settings: wire.EndpointSettings{RetryDelaysMs: waits}}, outcome)
		if d.Attempts >= len(waits) {
			require.Equal(t, wire.DeadLetter, decision.Status)
			return
		}
		planned, stored := time.Duration(waits[d.Attempts])*time.Millisecond, time.UnixMilli(decision.DueAt.UnixMilli())
		require.GreaterOrEqual(t, stored.Sub(outcome.FinishedAt), planned)
		require.Less(t, stored.Sub(outcome.FinishedAt), max(planned, time.Hour)+time.Millisecond)
	})
}

func TestTheSuccessRateCoversTheLatestAttempts(t *testing.T) {
	var h Health
	require.Nil(t, h.SuccessRate())
	for i := range 200 {
		h.Observe(i >= 160, time.Now())
	}
	require.InDelta(t, 0.8, *h.SuccessRate(), 0)
}
