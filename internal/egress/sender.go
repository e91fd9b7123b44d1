package egress

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	maxErrorBytes = 500
	// Reading this much more keeps the connection usable, and shows whole any credential that straddles the cut.
	maxReadBytes = webhook.MaxResponseBytes + 2*webhook.MaxCredentialBytes
)

// Sender makes attempts.
type Sender struct {
	transport *transport
	tokens    *tokens
}

// NewSender returns a Sender whose every connection passes guard.
func NewSender(guard Guard) *Sender {
	transport := newTransport(guard)
	return &Sender{transport: transport, tokens: newTokens(transport)}
}

// Close closes the idle connections.
func (s *Sender) Close() { s.transport.close() }

// Send makes one attempt at d. A receiver's failure is an outcome, not an error.
func (s *Sender) Send(ctx context.Context, d *webhook.Delivery, endpoint *webhook.Endpoint, secrets map[string]string) webhook.Outcome {
	outcome := webhook.Outcome{URL: endpoint.Settings.URL, StartedAt: time.Now()}
	p, fail := prepare(d, endpoint, secrets)
	if fail == nil {
		fail = s.send(ctx, &p, &outcome)
	}
	if fail != nil {
		outcome.ErrorCode, outcome.ErrorMessage = fail.code, webhook.Excerpt(p.mask(fail.Error()), maxErrorBytes)
	}
	outcome.FinishedAt = time.Now()
	return outcome
}

func (s *Sender) send(ctx context.Context, p *prepared, outcome *webhook.Outcome) *failure {
	deadline := outcome.StartedAt.Add(p.endpoint.Timeout())
	var token *token
	var accessToken string
	if auth := p.credentials.Auth; auth.Type == wire.AuthOAuth2 {
		p.credentials.Hidden = append(p.credentials.Hidden, oauthSpellings(auth)...)
		var fail *failure
		if token, fail = s.tokens.get(ctx, deadline, p.endpoint, auth); fail != nil {
			return fail
		}
		accessToken = token.value
	}
	request, fail := p.request(ctx, accessToken)
	if fail != nil {
		return fail
	}
	got, err := s.transport.send(call{request, deadline, maxReadBytes})
	if err != nil {
		code := classify(err)
		if code == wire.Timeout {
			err = fmt.Errorf("no answer within %v", p.endpoint.Timeout())
		}
		return &failure{code, err}
	}
	outcome.StatusCode, outcome.ResponseBody = got.status, webhook.Excerpt(p.mask(got.body), webhook.MaxResponseBytes)
	if got.status/100 == 2 {
		return nil
	}
	if token != nil && got.status == http.StatusUnauthorized {
		token.rejected.Store(true)
	}
	outcome.RetryAfter = retryAfter(got.header.Get("Retry-After"), time.Now())
	return &failure{wire.HTTPStatus, fmt.Errorf("the receiver answered %s", statusName(got.status))}
}

func statusName(code int) string {
	return strings.TrimSpace(strconv.Itoa(code) + " " + http.StatusText(code))
}

// retryAfter reads seconds or an HTTP date. Anything else is no wait.
func retryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return date.Sub(now)
	}
	return 0
}
