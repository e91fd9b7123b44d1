package egress

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	maxErrorBytes = 500
	// Reading this much more keeps the connection usable, and shows whole any credential that straddles the cut.
	maxReadBytes = webhook.KeptResponseBytes + 2*webhook.MaxCredentialBytes
	// An attempt that ends this long after its timeout was not watching for its answer, which may have come in time.
	frozenAfter = 2 * time.Second
)

// Sender makes attempts.
type Sender struct {
	transport *transport
	tokens    *tokens
}

// NewSender returns a Sender whose every connection passes guard and any proxy, and that keeps up to maxIdle open between attempts.
func NewSender(guard Guard, proxy *Proxy, maxIdle int) *Sender {
	// The authorities are read only once. If no file could be opened at that moment, no certificate would ever verify.
	go x509.SystemCertPool() //nolint:errcheck // a handshake reports it
	transport := newTransport(guard, proxy, maxIdle)
	return &Sender{transport: transport, tokens: newTokens(transport)}
}

// Close closes the idle connections.
func (s *Sender) Close() { s.transport.close() }

// Send makes one attempt at d. A receiver's failure is an outcome. An error is a fault on our side, such as having
// no file, port or proxy, and then the attempt must not count. So is one from ready, which is called last before the request.
func (s *Sender) Send(ctx context.Context, d *webhook.Delivery, endpoint *webhook.Endpoint, secrets map[string]string, ready func() error) (webhook.Outcome, error) {
	outcome := webhook.Outcome{URL: endpoint.Settings.URL, StartedAt: time.Now()}
	p, fail := prepare(d, endpoint, secrets)
	sent := fail == nil
	if sent {
		a := attempt{Sender: s, prepared: &p, outcome: &outcome, ready: ready, deadline: outcome.StartedAt.Add(endpoint.Timeout())}
		fail = a.run(ctx)
	}
	if outcome.FinishedAt = time.Now(); fail == nil {
		return outcome, nil
	}
	if fail.code == notReady {
		return outcome, fail.error
	}
	outcome.ErrorCode, outcome.ErrorMessage = fail.code, p.message(fail)
	tokenErr, fetching := errors.AsType[*tokenError](fail.error)
	outcome.TokenUnavailable = fetching && !tokenErr.refused()
	if answered := fetching && tokenErr.status != 0 || !fetching && outcome.StatusCode != 0; answered || !sent {
		return outcome, nil
	}
	return outcome, s.ownFault(ctx, fail.error, outcome, endpoint.Timeout())
}

// ownFault returns an error if this side is to blame for an attempt that got no answer.
func (s *Sender) ownFault(ctx context.Context, cause error, outcome webhook.Outcome, timeout time.Duration) error {
	switch late := outcome.FinishedAt.Sub(outcome.StartedAt) - timeout; {
	case lacksResource(cause):
		return errors.New(outcome.ErrorMessage)
	case late > frozenAfter && outcome.ErrorCode != wire.DNS && outcome.ErrorCode != wire.BlockedURL:
		return fmt.Errorf("this process was not running when the answer was due, and for %v after", late.Round(time.Second))
	}
	return s.transport.dialer.proxy.check(ctx, cause)
}
