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
	return s.deliveryPage(ctx, f, "DESC", limit)
}

// OldestDeliveries lists filled deliveries, oldest first.
func (s *Log) OldestDeliveries(ctx context.Context, f DeliveryFilter, limit int) (rows []*Row, more bool, err error) {
	return s.deliveryPage(ctx, f, "ASC", limit)
}

func (s *Log) deliveryPage(ctx context.Context, f DeliveryFilter, direction string, limit int) (rows []*Row, more bool, err error) {
	listing, err := s.selecting(ctx, f, fmt.Sprintf("ORDER BY ID %s LIMIT %d", direction, limit+1))
	if err != nil {
		return nil, false, err
	}
	listing.SQL = selectRows + "(" + listing.SQL + ") i" + withRows + " ORDER BY i.id " + direction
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
		db.IDs("id", rows, func(r *Row) webhook.ID { return r.ID }),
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
