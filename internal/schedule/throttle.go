package schedule

import (
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
)

const (
	// After a hold, an endpoint gets firstPace requests a second, and never fewer than slowestPace.
	firstPace, slowestPace = 4.0, 0.01
	// A pace that meets the receiver's limit is cut. The first time, it has grown fast and overshot by far.
	firstCut, laterCut = 0.5, 0.75
	severalSuccesses   = 3
	retryCost          = 1.15
	// limitKnownFor is how long after meeting a receiver's limit the pace only creeps up.
	limitKnownFor = time.Minute
	// throttleLasts is how long after a hold the endpoint is paced at all.
	throttleLasts = 2 * time.Minute
)

// throttle slows an endpoint whose receiver has asked for that. It works as TCP's congestion control does: the
// pace grows fast until it meets the receiver's limit, is cut, and then grows slowly. Every request past the limit
// costs a delivery one of its attempts, so it errs on the slow side.
type throttle struct {
	heldUntil time.Time
	pace      float64 // requests a second
	// successes counts from the end of the hold. One more than that may be in flight.
	successes  int
	limitMetAt time.Time
}

func (t *throttle) active(now time.Time) bool { return now.Before(t.heldUntil.Add(throttleLasts)) }

func (t *throttle) limitKnown(now time.Time) bool { return now.Sub(t.limitMetAt) < limitKnownFor }

// cost is how much of the pace an attempt takes. Retries keep further from the limit: they have fewer attempts left, and longer waits.
func (t *throttle) cost(attempt protocol.AttemptID, now time.Time) float64 {
	if attempt.Attempts > 0 && t.limitKnown(now) {
		return retryCost
	}
	return 1
}

func (t *throttle) hold(until, now time.Time) {
	if !until.After(t.heldUntil) {
		return
	}
	if !t.active(now) {
		*t = throttle{pace: firstPace}
	}
	t.heldUntil, t.successes = until, 0
}

func (t *throttle) observe(attempt protocol.Completion, now time.Time) {
	// One that began before the hold ended says nothing of the pace since.
	paced := t.active(now) && !now.Add(-time.Duration(attempt.DurationMs)*time.Millisecond).Before(t.heldUntil)
	limitKnown := t.limitKnown(now)
	switch {
	case attempt.HoldMs > 0:
		// A receiver that took nothing at all is down, and its limit is still unknown.
		if paced && t.successes > 0 {
			t.pace, t.limitMetAt = t.cutPace(limitKnown), now
		}
		t.hold(now.Add(time.Duration(attempt.HoldMs)*time.Millisecond), now)
	case paced && attempt.ErrorCode == "":
		t.successes++
		t.pace += growth(t.pace, limitKnown, attempt.Attempts > 0)
	}
}

func (t *throttle) cutPace(limitKnown bool) float64 {
	if !limitKnown {
		return max(t.pace*firstCut, slowestPace)
	}
	// A receiver that takes several requests, and was soon willing again the last time, gains nothing from a crawl.
	// It may refuse now and then whatever the pace, as when others share its quota.
	floor := slowestPace
	if t.successes >= severalSuccesses {
		floor = max(floor, min(t.pace, 0.5/t.heldUntil.Sub(t.limitMetAt).Seconds()))
	}
	return max(t.pace*laterCut, floor)
}

// growth is what one success adds to the pace. Only first attempts feel for a limit that is known.
func growth(pace float64, limitKnown, retried bool) float64 {
	switch {
	case !limitKnown:
		return min(1, pace/4)
	case retried:
		return 0
	}
	return min(0.03, pace/50)
}
