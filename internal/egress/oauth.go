package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	cachedTokens        = 20_000
	maxTokenAnswerBytes = 1 << 20
	// A token is renewed this long before it expires, or after nine tenths of a short life.
	renewalMargin = 30 * time.Second
)

// token is one fetch, shared by all the attempts that want it.
type token struct {
	fetched  chan struct{}
	value    string
	renewAt  time.Time // zero if it does not expire
	fail     *failure
	rejected atomic.Bool
}

func (t *token) usable(now time.Time) bool {
	select {
	case <-t.fetched:
		return t.fail == nil && !t.rejected.Load() && (t.renewAt.IsZero() || now.Before(t.renewAt))
	default:
		return true
	}
}

// tokens caches OAuth2 access tokens, in memory only.
type tokens struct {
	client *http.Client
	mu     sync.Mutex
	cache  *lru.Cache[string, *token]
}

func newTokens(transport *transport) *tokens {
	cache, _ := lru.New[string, *token](cachedTokens) // fails only for a size below 1
	return &tokens{cache: cache, client: &http.Client{
		Transport:     tokenTransport{transport},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// tokenTransport lets the oauth2 package send through the guard. Its requests must have a deadline.
type tokenTransport struct{ *transport }

func (t tokenTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	deadline, _ := request.Context().Deadline()
	// The connection is kept for others, so it must not end with this fetch.
	got, err := t.send(call{request.WithContext(context.WithoutCancel(request.Context())), deadline, maxTokenAnswerBytes})
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: got.status, Header: got.header, Body: io.NopCloser(strings.NewReader(got.body)), Request: request}, nil
}

func (ts *tokens) get(ctx context.Context, deadline time.Time, endpoint *webhook.Endpoint, auth *wire.Auth) (*token, *failure) {
	key := strings.Join([]string{endpoint.Tenant, auth.TokenURL, auth.ClientID, auth.ClientSecret, auth.Scope, string(webhook.EncodeLabels(auth.Params))}, "\n")
	ts.mu.Lock()
	t, ok := ts.cache.Get(key)
	if !ok || !t.usable(time.Now()) {
		t = &token{fetched: make(chan struct{})}
		ts.cache.Add(key, t)
		go ts.fetch(context.WithoutCancel(ctx), t, auth, endpoint.Timeout())
	}
	ts.mu.Unlock()
	select {
	case <-t.fetched:
		return t, t.fail
	case <-time.After(time.Until(deadline)):
		return nil, tokenFailure(context.DeadlineExceeded)
	case <-ctx.Done():
		return nil, tokenFailure(ctx.Err())
	}
}

func (ts *tokens) fetch(ctx context.Context, t *token, auth *wire.Auth, timeout time.Duration) {
	defer close(t.fetched)
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, ts.client), timeout)
	defer cancel()
	config := clientcredentials.Config{
		TokenURL: auth.TokenURL, ClientID: auth.ClientID, ClientSecret: auth.ClientSecret,
		Scopes: strings.Fields(auth.Scope), EndpointParams: url.Values{},
	}
	for name, value := range auth.Params {
		config.EndpointParams.Set(name, value)
	}
	got, err := config.Token(ctx)
	if err == nil && !httpguts.ValidHeaderFieldValue(got.AccessToken) {
		err = errors.New("the token holds a control character")
	}
	if err != nil {
		t.fail = tokenFailure(err)
		return
	}
	if t.value = got.AccessToken; !got.Expiry.IsZero() {
		t.renewAt = got.Expiry.Add(-min(renewalMargin, time.Until(got.Expiry)/10))
	}
}

// tokenFailure leaves out the token server's body and URL, either of which may hold a secret.
func tokenFailure(err error) *failure {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		err = errors.New(strings.TrimSpace(fmt.Sprintf("the token server answered %s %s %s",
			statusName(refusal.Response.StatusCode), refusal.ErrorCode, refusal.ErrorDescription)))
	} else if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	code := wire.AuthFailed
	if errors.Is(err, errBlocked) {
		code = wire.BlockedURL
	}
	return &failure{code, fmt.Errorf("fetch the OAuth2 token: %w", err)}
}

// oauthSpellings returns the forms in which the client's secret travels, and so may be echoed.
func oauthSpellings(auth *wire.Auth) []string {
	secret := url.QueryEscape(auth.ClientSecret)
	return []string{secret, basicCredential(url.QueryEscape(auth.ClientID), secret)}
}
