package webhook

import (
	"cmp"
	"net/http"

	"github.com/recapito-dev/recapito/wire"
)

// defaultUnacknowledged is a poll endpoint's maxConcurrency.
const defaultUnacknowledged = 10_000

// IsPolled reports whether e's receiver asks for its webhooks, and is sent none.
func (e *Endpoint) IsPolled() bool { return e.Settings.Kind == wire.KindPoll }

// settleKind allows no change of kind: a worker and a poller could then both have one delivery.
func (e *Endpoint) settleKind(s *wire.EndpointSettings) (err error) {
	if s.Kind, err = Choose("kind", cmp.Or(s.Kind, e.Settings.Kind, wire.KindHTTP), wire.KindHTTP, wire.KindPoll); err != nil {
		return err
	}
	if stored := e.Version > 0; stored && e.IsPolled() != (s.Kind == wire.KindPoll) {
		return Invalid("kind", "cannot be changed; create another endpoint, and backfill it")
	}
	return nil
}

// checkPolled refuses the settings that would mean nothing for a poll endpoint.
func checkPolled(s *wire.EndpointSettings) error {
	if s.Kind != wire.KindPoll {
		return nil
	}
	for _, setting := range []struct {
		field string
		given bool
	}{
		{"method", s.Method != http.MethodPost}, {"auth.type", s.Auth.Type != wire.AuthNone}, {"successStatuses", s.SuccessStatuses != nil},
		{"rateLimit", s.RateLimit != nil}, {"circuitBreaker", s.CircuitBreaker != nil},
	} {
		if setting.given {
			return errNotForPolls(setting.field)
		}
	}
	return nil
}

// NotForPolls names the settings of requests, of which a poll endpoint is sent none.
var NotForPolls = []string{"method", "auth", "tls", "successStatuses", "rateLimit", "circuitBreaker"}

func errNotForPolls(field string) error {
	return Invalid(field, "is not for a poll endpoint, which is sent no requests; leave it out")
}
