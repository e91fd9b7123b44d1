package store

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// Deliveries lists filled deliveries, newest first.
func (s *Log) Deliveries(ctx context.Context, f DeliveryFilter, limit int) (rows []*Row, more bool, err error) {
	if f, err = s.narrowToSuccesses(ctx, f, limit+1); err != nil {
		return nil, false, err
	}
	listing, err := s.selecting(ctx, f, fmt.Sprintf("ORDER BY ID DESC LIMIT %d", limit+1))
	if err != nil {
		return nil, false, err
	}
	listing.SQL = selectRows + "(" + listing.SQL + ") i" + withRows + " ORDER BY i.id DESC"
	if err := s.db.Browse(ctx, "list deliveries", rowsInto(listing, &rows)); err != nil {
		return nil, false, err
	}
	count := 0
	for bytes := 0; count < min(len(rows), limit) && bytes <= maxPageBytes; count++ {
		bytes += rows[count].Weight
	}
	more = count < len(rows)
	rows, err = s.fill(ctx, rows[:count])
	return rows, more && len(rows) > 0, err
}

// NoCap lets a count run to the end.
const NoCap = math.MaxInt32

// CountDeliveries counts the matching deliveries, and stops at atMost.
func (s *Log) CountDeliveries(ctx context.Context, f DeliveryFilter, atMost int) (count int, err error) {
	matching, err := s.selecting(ctx, f, fmt.Sprintf("LIMIT %d", atMost))
	if err != nil {
		return 0, err
	}
	matching.SQL = "SELECT count(*) FROM (" + matching.SQL + ") matching"
	err = s.db.Browse(ctx, "count deliveries", matching.Into(&count))
	return count, err
}

// Attempts returns the attempts of rows, oldest first: all that the rows count, or only each one's last.
func (s *Log) Attempts(ctx context.Context, rows []*Row, all bool) (map[webhook.ID][]webhook.Attempt, error) {
	attempts := map[webhook.ID][]webhook.Attempt{}
	err := s.db.Read(ctx, "load attempts", db.Bulk(`
		SELECT a.delivery_id, a.number, a.url, a.started_at, a.finished_at, a.status_code, a.response_body, a.location, a.error_code, a.error_message
		FROM input i JOIN attempts a ON a.delivery_id = i.id AND a.number BETWEEN i.oldest AND i.newest`,
		rowIDs(rows),
		db.Numbers("oldest", rows, func(r *Row) int {
			if all {
				return 1
			}
			return r.Attempts
		}),
		db.Numbers("newest", rows, func(r *Row) int { return r.Attempts })).
		Each(func(scan db.Scanner) error {
			var id webhook.ID
			var a webhook.Attempt
			err := scan(&id, &a.Number, &a.URL, &a.StartedAt, &a.FinishedAt, &a.StatusCode, &a.ResponseBody, &a.Location, &a.ErrorCode, &a.ErrorMessage)
			attempts[id] = append(attempts[id], a)
			return err
		}))
	for _, list := range attempts {
		slices.SortFunc(list, func(a, b webhook.Attempt) int { return a.Number - b.Number })
	}
	return attempts, err
}

// LatestReplays returns the id of the latest replay of each of the rows that has one.
func (s *Log) LatestReplays(ctx context.Context, rows []*Row) (map[webhook.ID]webhook.ID, error) {
	replays, replayed := map[webhook.ID]webhook.ID{}, slices.DeleteFunc(slices.Clone(rows), func(r *Row) bool { return r.ReplayedAt.IsZero() })
	err := s.db.Read(ctx, "look up replays", db.Bulk(`SELECT i.id, d.id FROM input i
		JOIN deliveries d ON d.event_key = i.event_key AND d.endpoint_key = i.endpoint_key AND d.replay_of = i.id`, rowIDs(replayed),
		db.IDs("event_key", replayed, func(r *Row) webhook.ID { return r.Event.Key }),
		db.IDs("endpoint_key", replayed, func(r *Row) webhook.ID { return r.EndpointKey })).Each(func(scan db.Scanner) error {
		var original, replay webhook.ID
		err := scan(&original, &replay)
		if replay.Compare(replays[original]) > 0 {
			replays[original] = replay
		}
		return err
	}))
	return replays, err
}
