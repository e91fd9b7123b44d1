package webhook

import (
	"math/bits"
	"time"

	"github.com/recapito-dev/recapito/wire"
)

const recentAttempts = 50

// Health is how an endpoint's latest attempts went.
type Health struct {
	// Recent has a bit for each of the latest attempts, set for a success, under a leading 1 that marks their number.
	Recent        int64
	Failures      int // in a row
	FailingSince  time.Time
	LastSuccessAt time.Time
	LastFailureAt time.Time // not stored
	// HeldUntil is the end of the last hold that the receiver asked for. Workers store it, with the attempt.
	HeldUntil  time.Time
	WaitingFor wire.Wait // what holds back its due deliveries
}

// Observe adds an attempt that ended at now.
func (h *Health) Observe(succeeded bool, now time.Time) {
	h.Recent = max(h.Recent, 1) << 1
	if h.Recent>>recentAttempts > 1 {
		h.Recent = h.Recent&(1<<recentAttempts-1) | 1<<recentAttempts
	}
	if succeeded {
		h.Recent |= 1
		h.Failures, h.FailingSince, h.LastSuccessAt = 0, time.Time{}, now
		return
	}
	h.LastFailureAt = now
	if h.Failures++; h.FailingSince.IsZero() || now.Before(h.FailingSince) { // attempts are not heard of in order
		h.FailingSince = now
	}
}

// SuccessRate is the share of the latest attempts that succeeded, or nil before the first.
func (h *Health) SuccessRate() *float64 {
	if h.Recent <= 1 {
		return nil
	}
	recent := uint64(h.Recent)
	return new(float64(bits.OnesCount64(recent)-1) / float64(bits.Len64(recent)-1))
}

// EndpointHealth is an endpoint with its health.
type EndpointHealth struct {
	Endpoint *Endpoint
	Health
}
