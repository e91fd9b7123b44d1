package egress

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/recapito-dev/recapito/wire"
)

const (
	maxTokenAnswerBytes = 1 << 20
	longestTokenLife    = 365 * 24 * time.Hour
)

// tokenError is a failed token fetch.
type tokenError struct {
	cause  error
	status int // of the token server's answer, if it gave one that was no token
}

func (e *tokenError) Error() string { return "fetch the OAuth2 token: " + e.cause.Error() }
func (e *tokenError) Unwrap() error { return e.cause }

// refused reports whether the same request would be turned down again.
func (e *tokenError) refused() bool { return e.status/100 == 4 && !e.busy() }

// busy reports whether the answer says nothing of the credentials.
func (e *tokenError) busy() bool {
	return slices.Contains([]int{0, http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}, e.status)
}

// tokenRequest asks for a token with client credentials. golang.org/x/oauth2 can neither leave Basic
// credentials unescaped nor read an expires_in of 3600.0.
type tokenRequest struct {
	transport *transport
	auth      *wire.Auth
	tls       *wire.TLSSettings
	deadline  time.Time
}

// fetch sends the client's secret as clientAuth says. By default that is as Basic auth, and in the form if that is not taken.
func (r tokenRequest) fetch(ctx context.Context) (*token, *tokenError) {
	if r.auth.ClientAuth != "" {
		return r.send(ctx, r.auth.ClientAuth)
	}
	token, asBasic := r.send(ctx, wire.ClientAuthBasic)
	if asBasic == nil || asBasic.busy() {
		return token, asBasic
	}
	token, inForm := r.send(ctx, wire.ClientAuthPost)
	if inForm != nil && inForm.refused() && !asBasic.refused() {
		return nil, asBasic // or an outage would read as a refusal
	}
	return token, inForm
}

func (r tokenRequest) send(ctx context.Context, clientAuth string) (*token, *tokenError) {
	auth, form := r.auth, url.Values{"grant_type": {"client_credentials"}}
	header := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Accept": {"application/json"}, "User-Agent": {"Recapito/1.0"}}
	if scope := strings.Join(strings.Fields(auth.Scope), " "); scope != "" {
		form.Set("scope", scope)
	}
	for name, value := range auth.Params {
		form.Set(name, value)
	}
	switch clientAuth {
	case wire.ClientAuthPost:
		form["client_id"], form["client_secret"] = []string{auth.ClientID}, []string{auth.ClientSecret}
	case wire.ClientAuthBasicUnescaped:
		header.Set("Authorization", "Basic "+basicCredential(auth.ClientID, auth.ClientSecret))
	default:
		header.Set("Authorization", "Basic "+basicCredential(url.QueryEscape(auth.ClientID), url.QueryEscape(auth.ClientSecret)))
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, auth.TokenURL, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, &tokenError{errors.New("auth.tokenUrl is no URL with its secrets filled in"), http.StatusBadRequest}
	}
	request.Header = header
	got, err := r.transport.send(call{request, r.tls, r.deadline, maxTokenAnswerBytes})
	if err != nil {
		return nil, &tokenError{cause: err}
	}
	token, err := readToken(got)
	if err != nil {
		return nil, &tokenError{err, got.status}
	}
	return token, nil
}

// readToken takes JSON, or the form encoding of some older servers. Its error leaves out the rest of the body, which may hold a secret.
func readToken(got answer) (*token, error) {
	field := gjson.Parse(got.body).Get
	if !gjson.Valid(got.body) {
		form, _ := url.ParseQuery(got.body) // what is neither has no token
		field = func(name string) gjson.Result { return gjson.Result{Type: gjson.String, Str: form.Get(name)} }
	}
	t, problem := &token{value: field("access_token").Str, fetchedAt: time.Now()}, field("error").Str
	switch {
	case got.status/100 != 2 || problem != "":
		return nil, errors.New(strings.TrimSpace(fmt.Sprintf("the token server answered %s %s %s", statusName(got.status), problem, field("error_description").Str)))
	case t.value == "":
		return nil, errors.New("the token server's answer has no access_token")
	case !httpguts.ValidHeaderFieldValue(t.value):
		return nil, errors.New("the token holds a control character")
	}
	if seconds := field("expires_in").Float(); seconds != 0 && seconds < longestTokenLife.Seconds() {
		life := time.Duration(max(seconds, 0) * float64(time.Second))
		t.expiresAt = t.fetchedAt.Add(life)
		t.renewAt = t.expiresAt.Add(-min(renewalMargin, life/10))
	}
	return t, nil
}

// oauthSpellings returns the forms in which the client's secret travels, and so may be echoed.
func oauthSpellings(auth *wire.Auth) []string {
	secret := url.QueryEscape(auth.ClientSecret)
	return []string{secret, basicCredential(url.QueryEscape(auth.ClientID), secret), basicCredential(auth.ClientID, auth.ClientSecret)}
}
