package webhook

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/recapito-dev/recapito/wire"
)

// MaxResponseBytes is how much of a receiver's answer is shown. One more character is kept, to tell that it was cut.
const (
	MaxResponseBytes  = 4096
	KeptResponseBytes = MaxResponseBytes + utf8.UTFMax
)

// MaxRetryAfter is the longest that a receiver can ask to be left alone.
const MaxRetryAfter = time.Hour

// defaultHold is for a 429 that does not say how long.
const defaultHold = time.Second

// Outcome is how one attempt went.
type Outcome struct {
	URL          string
	StartedAt    time.Time
	FinishedAt   time.Time
	StatusCode   int // zero without a response
	ResponseBody string
	Location     string
	RetryAfter   time.Duration  // up to MaxRetryAfter
	ErrorCode    wire.ErrorCode // empty on success
	ErrorMessage string
	// TokenUnavailable marks an AuthFailed in which the token server did not refuse: it was down, busy or unclear.
	TokenUnavailable bool
}

// Hold is how long the receiver has asked for no more requests, if it has.
func (o Outcome) Hold() time.Duration {
	switch {
	case o.ErrorCode == "":
	case o.StatusCode == http.StatusTooManyRequests:
		return cmp.Or(o.RetryAfter, defaultHold)
	case o.StatusCode == http.StatusServiceUnavailable:
		return o.RetryAfter
	}
	return 0
}

// Summary is the error without anything that a receiver or a template wrote. That may repeat an event's data, and so
// must stay out of any place that the event's erasure does not reach.
func (o Outcome) Summary() string {
	switch {
	case o.Location != "":
		return "the receiver answered with a redirect, and redirects are not followed"
	case o.ErrorCode == wire.Network:
		return "the connection was refused or broke, or the answer was not HTTP"
	case o.StatusCode != 0, slices.Contains([]wire.ErrorCode{"", wire.Timeout, wire.DNS, wire.TLS, wire.BlockedURL, wire.Expired}, o.ErrorCode):
		return o.ErrorMessage
	}
	return "the delivery's log has the cause"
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
	made := d.Attempts - d.ScheduleFrom
	retriesAuth := ValueOr(endpoint.Settings.RetryAuthFailures, false) || o.TokenUnavailable && profile.waitsForTokens
	switch {
	case o.ErrorCode == "":
		return Decision{Status: wire.Succeeded}
	case o.StatusCode == http.StatusGone && profile.obeysGone:
		return Decision{Status: wire.DeadLetter, SwitchOff: true}
	case d.LastChance, made >= len(waits), o.ErrorCode == wire.BlockedURL, o.ErrorCode == wire.Internal,
		o.ErrorCode == wire.AuthFailed && !retriesAuth:
		return Decision{Status: wire.DeadLetter}
	}
	wait := time.Duration(waits[made]) * time.Millisecond
	if profile.jitters && slices.Equal(waits, profile.retryDelaysMs) {
		wait += rand.N(wait / 10) //nolint:gosec // it need not be unpredictable
	}
	if profile.obeysRetryAfter && o.RetryAfter > 0 {
		wait = max(wait, o.Hold())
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
	result := wire.Result{StatusCode: OrNil(a.StatusCode), Location: OrNil(a.Location), ErrorCode: OrNil(a.ErrorCode), ErrorMessage: OrNil(a.ErrorMessage)}
	if a.StatusCode != 0 {
		result.ResponseBody, result.ResponseCut = new(Excerpt(a.ResponseBody, MaxResponseBytes)), len(a.ResponseBody) > MaxResponseBytes
	}
	return wire.Attempt{
		Attempt: a.Number, URL: a.URL, StartedAt: wire.Time(a.StartedAt), FinishedAt: wire.Time(a.FinishedAt),
		DurationMs: a.FinishedAt.Sub(a.StartedAt).Milliseconds(), Result: result,
	}
}
