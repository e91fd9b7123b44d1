package webhook

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// noticesIn plays a day in which an endpoint is tried each second, and returns when its outages began and ended.
func noticesIn(isUp func(second int) bool) (seconds []int) {
	var health Health
	var outage Outage
	start := time.Now()
	for second := range 24 * 3600 {
		now := start.Add(time.Duration(second) * time.Second)
		health.Observe(isUp(second), now)
		next := outage.Next(health, DefaultFailingAfter, now)
		if next.IsOpen() != outage.IsOpen() {
			seconds = append(seconds, second)
		}
		outage = next
	}
	return seconds
}

func TestAnOutageIsToldOfOnceAtEachEnd(t *testing.T) {
	require.Equal(t, []int{160, 7260}, noticesIn(func(s int) bool { return s < 100 || s >= 7200 }))
	require.Equal(t, []int{60, 7260}, noticesIn(func(s int) bool { return s >= 7200 && s%10 != 5 }), "stray failures do not keep it open")
	require.Empty(t, noticesIn(func(s int) bool { return s%50 == 0 }))
	require.Equal(t, []int{60, 660, 40060, 40660}, noticesIn(func(s int) bool { return s >= 600 && s < 40000 || s >= 40600 }))
}

func TestAnEndpointThatFlapsRaisesNoStorm(t *testing.T) {
	for _, down := range []int{61, 90, 300, 1800} {
		for _, up := range []int{1, 30, 61, 130, 600, 1800} {
			require.LessOrEqual(t, len(noticesIn(func(s int) bool { return s%(down+up) >= down })), 11, "down for %d s, up for %d s", down, up)
		}
	}
}
