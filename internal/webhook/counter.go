package webhook

import (
	"slices"
	"time"
)

// CounterPeriodsKept is how many minutes, hours and days of counters are kept.
const CounterPeriodsKept = 200

// Day is the longest period of a counter. Only the one for all tenants has it.
const Day = 24 * time.Hour

// Series is what a counter counts: attempts with one of the outcomes below or, from zero up, those
// that took no longer than that entry of LatencyBounds.
type Series int

// The outcomes.
const (
	SeriesSucceeded Series = -1 - iota
	SeriesFailed
	SeriesDead
)

// LatencyBounds are in milliseconds.
var LatencyBounds = []int64{1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 60_000}

// Counter names one count of attempts, for the console's charts and asynqmon's.
type Counter struct {
	Tenant   string // or AllTenants
	Period   time.Duration
	StartsAt int64 // Unix milliseconds
	Series   Series
}

// SeriesOf returns the two series that an attempt counts in.
func SeriesOf(failed, dead bool, durationMs int64) (outcome, latency Series) {
	bucket, _ := slices.BinarySearch(LatencyBounds[:len(LatencyBounds)-1], durationMs)
	switch {
	case dead:
		return SeriesDead, Series(bucket)
	case failed:
		return SeriesFailed, Series(bucket)
	}
	return SeriesSucceeded, Series(bucket)
}
