package webhook

import (
	"net/http"
	"time"

	"github.com/recapito-dev/recapito/wire"
)

// MaxResponseBytes is how much of a receiver's answer is kept.
const MaxResponseBytes = 4096

const maxRetryAfter = time.Hour

// Outcome is how one attempt went.
type Outcome struct {
	URL          string
	StartedAt    time.Time
	FinishedAt   time.Time
	StatusCode   int // zero without a response
	ResponseBody string
	RetryAfter   time.Duration
	ErrorCode    wire.ErrorCode // empty on success
	ErrorMessage string
	// TokenUnavailable marks an AuthFailed in which the token server did not refuse: it was down, busy or unclear.
	TokenUnavailable bool
}

// Decision is what follows from an attempt.
type Decision struct {
	Status    wire.Status
	DueAt     time.Time // of the next attempt, when Status is Retrying
	SwitchOff bool
}

// Decide turns the outcome of d's next attempt into success, a wait or the dead letter.
func Decide(d *Delivery, endpoint *Endpoint, o Outcome) Decision {
	profile, waits := d.Format.Profile, endpoint.RetryDelaysMs()
	retriesAuth := ValueOr(endpoint.Settings.RetryAuthFailures, false) || o.TokenUnavailable && profile.waitsForTokens
	switch {
	case o.ErrorCode == "":
		return Decision{Status: wire.Succeeded}
	case o.StatusCode == http.StatusGone && profile.obeysGone:
		return Decision{Status: wire.DeadLetter, SwitchOff: true}
	case d.LastChance, d.Attempts >= len(waits), o.ErrorCode == wire.BlockedURL, o.ErrorCode == wire.Internal,
		o.ErrorCode == wire.AuthFailed && !retriesAuth:
		return Decision{Status: wire.DeadLetter}
	}
	wait := time.Duration(waits[d.Attempts]) * time.Millisecond
	if profile.obeysRetryAfter && (o.StatusCode == http.StatusTooManyRequests || o.StatusCode == http.StatusServiceUnavailable) {
		wait = max(wait, min(o.RetryAfter, maxRetryAfter))
	}
	return Decision{Status: wire.Retrying, DueAt: CeilMilli(o.FinishedAt.Add(wait))}
}

// Attempt is a recorded Outcome.
type Attempt struct {
	Number int
	Outcome
}

// View is a as the API shows it.
func (a Attempt) View() wire.Attempt {
	result := wire.Result{StatusCode: OrNil(a.StatusCode), ErrorCode: OrNil(a.ErrorCode), ErrorMessage: OrNil(a.ErrorMessage)}
	if a.StatusCode != 0 {
		result.ResponseBody = &a.ResponseBody
	}
	return wire.Attempt{
		Attempt: a.Number, URL: a.URL, StartedAt: wire.Time(a.StartedAt), FinishedAt: wire.Time(a.FinishedAt),
		DurationMs: a.FinishedAt.Sub(a.StartedAt).Milliseconds(), Result: result,
	}
}
