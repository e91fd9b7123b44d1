package webhook

import (
	"time"

	"github.com/recapito-dev/recapito/wire"
)

// DefaultFailingAfter is how long an endpoint has only failed before that is an outage.
const DefaultFailingAfter = time.Minute

// The rest is in multiples of that wait.
const (
	// relapsePart makes a quarter of it, spent failing, undo a recovery. A stray failure does not.
	relapsePart = 4
	// An outage that begins within calmWaits of the last one's end must be over for twice as long, up to 2^maxRepeats waits.
	calmWaits, maxRepeats = 60, 6
)

// Outage is a stretch in which an endpoint failed. Its owner is told once when it begins, and once when it ends.
type Outage struct {
	Since time.Time `json:"since"`
	// RecoveringSince is when it began to succeed again.
	RecoveringSince time.Time `json:"recoveringSince,omitzero"`
	EndedAt         time.Time `json:"endedAt,omitzero"`
	// Repeats counts the outages that came shortly before it, one after the other.
	Repeats   int            `json:"repeats,omitzero"`
	LastError wire.LastError `json:"lastError"`
}

// IsOpen reports whether o has begun and not ended.
func (o Outage) IsOpen() bool { return !o.Since.IsZero() && o.EndedAt.IsZero() }

// Next returns what an endpoint's latest outage has become, given its health now.
// An outage ends only when the recovery has lasted, so an endpoint that flaps stays in one.
func (o Outage) Next(h Health, failingAfter time.Duration, now time.Time) Outage {
	failing := !h.FailingSince.IsZero()
	switch failingFor := now.Sub(h.FailingSince); {
	case !o.IsOpen():
		if !failing || failingFor < failingAfter {
			return o
		}
		next := Outage{Since: h.FailingSince}
		if next.Since.Sub(o.EndedAt) < calmWaits*failingAfter {
			next.Repeats = min(o.Repeats+1, maxRepeats)
		}
		return next
	case failing:
		if failingFor > failingAfter/relapsePart {
			o.RecoveringSince = time.Time{}
		}
	case !h.LastSuccessAt.After(o.Since): // switching it on has cleared its failures
	case o.RecoveringSince.IsZero():
		o.RecoveringSince = h.LastSuccessAt
	case now.Sub(o.RecoveringSince) >= failingAfter<<o.Repeats:
		o.EndedAt = now
	}
	return o
}
