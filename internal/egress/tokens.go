package egress

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	cachedTokens = 20_000
	// A token is renewed this long before it expires, or after nine tenths of a short life.
	renewalMargin = 30 * time.Second
	// While the old token is valid, a renewal is waited for this long at most, and a failed one is not repeated sooner.
	renewalPatience = time.Second
	// After a renewal that has not helped, an endpoint's refusals renew nothing for refusalPause, or for renewalPatience if it accepts other requests.
	refusalPause = 20 * time.Second
)

// token is an OAuth2 access token.
type token struct {
	value              string
	fetchedAt          time.Time
	renewAt, expiresAt time.Time // zero if it does not expire
	rejected           atomic.Bool
}

// before reports whether t may be sent and has not reached a moment of its life.
func (t *token) before(moment time.Time) bool {
	return !t.rejected.Load() && (moment.IsZero() || time.Now().Before(moment))
}

func (t *token) valid() bool { return t != nil && t.before(t.expiresAt) }

// tokenFetch is shared by all the attempts that want its token.
type tokenFetch struct {
	done    chan struct{}
	token   *token
	err     *tokenError
	endedAt time.Time
	// previous is the last token before this fetch, if any.
	previous *token
}

// due reports whether the next fetch should begin, and returns the token that it would replace.
func (f *tokenFetch) due() (replaced *token, due bool) {
	select {
	case <-f.done:
	default:
		return nil, false
	}
	if f.err == nil {
		return f.token, !f.token.before(f.token.renewAt)
	}
	return f.previous, !f.previous.valid() || time.Since(f.endedAt) > renewalPatience
}

// tokenKey is all that a token depends on. One may be bound to its client certificate.
type tokenKey struct {
	tenant, url, clientID, clientSecret, clientAuth, scope, params string
	tls                                                            wire.TLSSettings
}

// tokens caches OAuth2 access tokens, in memory only.
type tokens struct {
	transport *transport

	mu    sync.Mutex
	cache *lru.Cache[tokenKey, *tokenFetch]
	// nextRenewal has the time before which an endpoint's refusals renew nothing.
	nextRenewal *lru.Cache[webhook.ID, time.Time]
}

func newTokens(transport *transport) *tokens {
	ts := &tokens{transport: transport}
	ts.cache, _ = lru.New[tokenKey, *tokenFetch](cachedTokens) // fails only for a size below 1
	ts.nextRenewal, _ = lru.New[webhook.ID, time.Time](cachedTokens)
	return ts
}

// reject gives up a token that an endpoint has refused, and reports whether get will now give another.
func (ts *tokens) reject(t *token, endpoint *webhook.Endpoint) bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if next, _ := ts.nextRenewal.Get(endpoint.Key); t.valid() && time.Now().After(next) {
		t.rejected.Store(true)
		ts.nextRenewal.Add(endpoint.Key, time.Now().Add(refusalPause))
	}
	return !t.valid()
}

// accepted notes that an endpoint does not refuse everything.
func (ts *tokens) accepted(endpoint *webhook.Endpoint) {
	if next, paused := ts.nextRenewal.Peek(endpoint.Key); paused && time.Until(next) > renewalPatience {
		ts.nextRenewal.Add(endpoint.Key, time.Now().Add(renewalPatience))
	}
}

// renewalHelped lets the endpoint's next refusal renew its token at once.
func (ts *tokens) renewalHelped(endpoint *webhook.Endpoint) { ts.nextRenewal.Remove(endpoint.Key) }

// get keeps to a token that is still valid when its renewal fails or is slow.
func (ts *tokens) get(ctx context.Context, deadline time.Time, endpoint *webhook.Endpoint, auth *wire.Auth) (*token, error) {
	f := ts.latest(ctx, endpoint, auth)
	var impatient <-chan time.Time
	if f.previous.valid() {
		impatient = time.After(min(renewalPatience, time.Until(f.previous.expiresAt)/2, time.Until(deadline)/4))
	}
	for {
		select {
		case <-f.done:
			if f.err == nil {
				return f.token, nil
			}
			if !f.previous.valid() {
				return nil, f.err
			}
			return f.previous, nil
		case <-impatient:
			if f.previous.valid() {
				return f.previous, nil
			}
		case <-time.After(time.Until(deadline)):
			return nil, &tokenError{cause: context.DeadlineExceeded}
		case <-ctx.Done():
			return nil, &tokenError{cause: ctx.Err()}
		}
	}
}

// latest returns the fetch for these credentials, and begins one if that is due.
func (ts *tokens) latest(ctx context.Context, endpoint *webhook.Endpoint, auth *wire.Auth) *tokenFetch {
	key := tokenKey{
		endpoint.Tenant, auth.TokenURL, auth.ClientID, auth.ClientSecret, auth.ClientAuth, auth.Scope,
		string(webhook.EncodeLabels(auth.Params)), webhook.ValueOr(endpoint.Settings.TLS, wire.TLSSettings{}),
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	var previous *token
	if f, ok := ts.cache.Get(key); ok {
		var due bool
		if previous, due = f.due(); !due {
			return f
		}
	}
	f := &tokenFetch{done: make(chan struct{}), previous: previous}
	ts.cache.Add(key, f)
	go func() {
		defer close(f.done)
		f.token, f.err = tokenRequest{ts.transport, auth, endpoint.Settings.TLS, time.Now().Add(endpoint.Timeout())}.fetch(context.WithoutCancel(ctx))
		f.endedAt = time.Now()
	}()
	return f
}
