package egress

import (
	"context"
	"crypto/x509"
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
	// An attempt that ends this long after its timeout was not watching for its answer, which may have come in time.
	frozenAfter = 2 * time.Second
)

// Sender makes attempts.
type Sender struct {
	transport *transport
	tokens    *tokens
}

// NewSender returns a Sender whose every connection passes guard, and that keeps up to maxIdle open between attempts.
func NewSender(guard Guard, maxIdle int) *Sender {
	// The authorities are read only once. If no file could be opened at that moment, no certificate would ever verify.
	go x509.SystemCertPool() //nolint:errcheck // a handshake reports it
	transport := newTransport(guard, maxIdle)
	return &Sender{transport: transport, tokens: newTokens(newTokenClient(transport))}
}

// Close closes the idle connections.
func (s *Sender) Close() { s.transport.close() }

// Send makes one attempt at d. A receiver's failure is an outcome. An error is a fault on our side, such as having
// no file or port left, and then the attempt must not count. So is one from ready, which is called last before the request.
func (s *Sender) Send(ctx context.Context, d *webhook.Delivery, endpoint *webhook.Endpoint, secrets map[string]string, ready func() error) (webhook.Outcome, error) {
	outcome := webhook.Outcome{URL: endpoint.Settings.URL, StartedAt: time.Now()}
	p, fail := prepare(d, endpoint, secrets)
	if fail == nil {
		fail = s.send(ctx, &p, &outcome, ready)
	}
	if outcome.FinishedAt = time.Now(); fail == nil {
		return outcome, nil
	}
	if fail.code == notReady {
		return outcome, fail.error
	}
	outcome.ErrorCode, outcome.ErrorMessage = fail.code, webhook.Excerpt(p.mask(fail.Error()), maxErrorBytes)
	tokenErr, fetching := errors.AsType[*tokenError](fail.error)
	outcome.TokenUnavailable = fetching && !tokenErr.refused()
	switch late := outcome.FinishedAt.Sub(outcome.StartedAt) - endpoint.Timeout(); {
	case outcome.StatusCode != 0:
	case lacksResource(fail.error):
		return outcome, errors.New(outcome.ErrorMessage)
	case late > frozenAfter && (fetching || fail.code == wire.Timeout || fail.code == wire.Network):
		return outcome, fmt.Errorf("this process was not running when the answer was due, and for %v after", late.Round(time.Second))
	}
	return outcome, nil
}

// notReady marks a failure that is the caller's own.
const notReady wire.ErrorCode = ""

func (s *Sender) send(ctx context.Context, p *prepared, outcome *webhook.Outcome, ready func() error) *failure {
	deadline := outcome.StartedAt.Add(p.endpoint.Timeout())
	var token *token
	var accessToken string
	if auth := p.credentials.Auth; auth.Type == wire.AuthOAuth2 {
		p.credentials.Hidden = append(p.credentials.Hidden, oauthSpellings(auth)...)
		var err error
		if token, err = s.tokens.get(ctx, deadline, p.endpoint, auth); errors.Is(err, errBlocked) {
			return &failure{wire.BlockedURL, err}
		} else if err != nil {
			return &failure{wire.AuthFailed, err}
		}
		accessToken = token.value
	}
	asked := time.Now()
	if err := ready(); err != nil {
		return &failure{notReady, err}
	}
	deadline = deadline.Add(time.Since(asked)) // that wait is not the receiver's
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
