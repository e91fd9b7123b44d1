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

// notReady marks a failure that is the caller's own.
const notReady wire.ErrorCode = ""

// attempt is the requests of one attempt: usually one, and two if a token had lapsed.
type attempt struct {
	*Sender
	*prepared
	outcome  *webhook.Outcome
	ready    func() error
	deadline time.Time
}

func (a *attempt) run(ctx context.Context) *failure {
	auth := a.credentials.Auth
	if auth.Type != wire.AuthOAuth2 {
		return a.send(ctx, "")
	}
	a.credentials.Hidden = append(a.credentials.Hidden, oauthSpellings(auth)...)
	token, err := a.tokens.get(ctx, a.deadline, a.endpoint, auth)
	if errors.Is(err, errBlocked) {
		return &failure{wire.BlockedURL, err}
	} else if err != nil {
		return &failure{wire.AuthFailed, err}
	}
	fail := a.send(ctx, token.value)
	if fail == nil {
		a.tokens.accepted(a.endpoint)
	}
	if cached := token.fetchedAt.Before(a.outcome.StartedAt); !cached || !a.tokenRefused(fail) || !a.tokens.reject(token, a.endpoint) {
		return fail
	}
	if token, err = a.tokens.get(ctx, a.deadline, a.endpoint, auth); err != nil {
		return &failure{fail.code, fmt.Errorf("%w, and a new token could not be had: %w", fail.error, err)}
	}
	*a.outcome = webhook.Outcome{URL: a.outcome.URL, StartedAt: a.outcome.StartedAt}
	if fail = a.send(ctx, token.value); !a.tokenRefused(fail) {
		a.tokens.renewalHelped(a.endpoint)
	}
	return fail
}

func (a *attempt) tokenRefused(fail *failure) bool {
	return fail != nil && (a.outcome.StatusCode == http.StatusUnauthorized || a.outcome.StatusCode == http.StatusForbidden)
}

func (a *attempt) send(ctx context.Context, accessToken string) *failure {
	asked := time.Now()
	if err := a.ready(); err != nil {
		return &failure{notReady, err}
	}
	a.deadline = a.deadline.Add(time.Since(asked)) // that wait is not the receiver's
	request, fail := a.request(ctx, accessToken)
	if fail != nil {
		return fail
	}
	got, err := a.transport.send(call{request, a.endpoint.Settings.TLS, a.deadline, maxReadBytes})
	if err != nil {
		code := classify(err)
		if code == wire.Timeout {
			err = fmt.Errorf("no answer within %v", a.endpoint.Timeout())
		}
		return &failure{code, err}
	}
	a.outcome.StatusCode, a.outcome.ResponseBody = got.status, webhook.Excerpt(a.mask(got.body), webhook.KeptResponseBytes)
	if got.status/100 == 3 {
		a.outcome.Location = webhook.Excerpt(a.mask(got.header.Get("Location")), maxErrorBytes)
	}
	if a.endpoint.Succeeds(got.status) {
		return nil
	}
	a.outcome.RetryAfter = retryAfter(got.header.Get("Retry-After"), time.Now())
	if a.outcome.Location != "" {
		return &failure{wire.HTTPStatus, fmt.Errorf("the receiver answered %s, and pointed to %s; redirects are not followed", statusName(got.status), a.outcome.Location)}
	}
	return &failure{wire.HTTPStatus, fmt.Errorf("the receiver answered %s", statusName(got.status))}
}

func statusName(code int) string {
	return strings.TrimSpace(strconv.Itoa(code) + " " + http.StatusText(code))
}

// retryAfter reads seconds or an HTTP date, up to webhook.MaxRetryAfter. Anything else is no wait.
func retryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseFloat(header, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, webhook.MaxRetryAfter.Seconds()) * float64(time.Second))
	}
	if date, err := http.ParseTime(header); err == nil {
		return max(0, min(date.Sub(now), webhook.MaxRetryAfter))
	}
	return 0
}
