package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// ReserveSends gives count attempts to an endpoint the next start times that are gap apart, and returns the wait
// until the first. It reserves nothing, and reports false, if that wait would be longer than limit.
//
// The last time is a row, so the rate holds whoever leads, and however long tasks have waited in the queue.
func (s *RunQueue) ReserveSends(ctx context.Context, endpoint webhook.ID, count int, gap, limit time.Duration) (wait time.Duration, reserved bool, err error) {
	span := (time.Duration(count-1) * gap).Microseconds()
	var untilLast int64
	// The new row's time is now plus span, which saves reading the clock twice.
	err = s.db.WithoutSync().Write(ctx, "reserve times under a rate limit", db.Query(`
		INSERT INTO rate_limits (endpoint_key, last_send_at) VALUES ($1, `+s.db.Now()+` + $2)
		ON CONFLICT (endpoint_key) DO UPDATE SET last_send_at =
			CASE WHEN rate_limits.last_send_at + $3 + $2 > excluded.last_send_at THEN rate_limits.last_send_at + $3 + $2 ELSE excluded.last_send_at END
		WHERE rate_limits.last_send_at + $3 + $2 <= excluded.last_send_at + $4
		RETURNING last_send_at - `+s.db.Now(), endpoint, span, gap.Microseconds(), limit.Microseconds()).Each(func(scan db.Scanner) error {
		reserved = true
		return scan(&untilLast)
	}))
	return time.Duration(untilLast-span) * time.Microsecond, reserved && err == nil, err
}

// holdEndpoints stores the holds that the records' receivers asked for, so that they outlast a leader. It passes by
// an endpoint that was edited during the attempt: the answer may have come from its old URL.
func holdEndpoints(records []*Record) db.Statement {
	until := func(r *Record) time.Time { return webhook.CeilMilli(r.Outcome.FinishedAt.Add(r.Outcome.Hold())) }
	longest := map[webhook.ID]*Record{}
	for _, r := range records {
		if other := longest[r.Delivery.EndpointKey]; r.Outcome.Hold() > 0 && (other == nil || until(r).After(until(other))) {
			longest[r.Delivery.EndpointKey] = r
		}
	}
	endpoints := slices.SortedFunc(maps.Keys(longest), webhook.ID.Compare) // so that two commits cannot wait for each other
	return db.Bulk(`INSERT INTO throttles (endpoint_key, held_until) SELECT i.key, i.held_until FROM input i
		WHERE (SELECT version FROM endpoints e WHERE e.key = i.key) = i.version
		ON CONFLICT (endpoint_key) DO UPDATE SET held_until = excluded.held_until WHERE throttles.held_until < excluded.held_until`,
		db.IDs("key", endpoints, itself),
		db.Times("held_until", endpoints, func(key webhook.ID) time.Time { return until(longest[key]) }),
		db.Numbers("version", endpoints, func(key webhook.ID) int64 { return longest[key].EndpointVersion }))
}
