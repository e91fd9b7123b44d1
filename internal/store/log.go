package store

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/recapito-dev/recapito/internal/webhook"
)

// Deliveries lists filled deliveries, newest first.
func (s *Store) Deliveries(ctx context.Context, f DeliveryFilter, limit int) (rows []*Row, more bool, err error) {
	return s.deliveryPage(ctx, f, "DESC", limit)
}

// OldestDeliveries lists filled deliveries, oldest first.
func (s *Store) OldestDeliveries(ctx context.Context, f DeliveryFilter, limit int) (rows []*Row, more bool, err error) {
	return s.deliveryPage(ctx, f, "ASC", limit)
}

func (s *Store) deliveryPage(ctx context.Context, f DeliveryFilter, direction string, limit int) (rows []*Row, more bool, err error) {
	listing, err := s.selecting(ctx, f, fmt.Sprintf("ORDER BY ID %s LIMIT %d", direction, limit+1))
	if err != nil {
		return nil, false, err
	}
	listing.sql = selectRows + "(" + listing.sql + ") i" + withRows + " ORDER BY i.id " + direction
	if err := s.db.browse(ctx, rowsInto(listing, &rows)); err != nil {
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
func (s *Store) CountDeliveries(ctx context.Context, f DeliveryFilter, atMost int) (count int, err error) {
	matching, err := s.selecting(ctx, f, fmt.Sprintf("LIMIT %d", atMost))
	if err != nil {
		return 0, err
	}
	matching.sql = "SELECT count(*) FROM (" + matching.sql + ") matching"
	err = s.db.browse(ctx, matching.into(&count))
	return count, err
}

// Attempts returns the attempts of rows, oldest first: all that the rows count, or only each one's last.
func (s *Store) Attempts(ctx context.Context, rows []*Row, all bool) (map[webhook.ID][]webhook.Attempt, error) {
	attempts := map[webhook.ID][]webhook.Attempt{}
	err := s.db.read(ctx, bulk(`
		SELECT a.delivery_id, a.number, a.url, a.started_at, a.finished_at, a.status_code, a.response_body, a.error_code, a.error_message
		FROM input i JOIN attempts a ON a.delivery_id = i.id AND a.number BETWEEN i.oldest AND i.newest`,
		ids("id", rows, func(r *Row) webhook.ID { return r.ID }),
		numbers("oldest", rows, func(r *Row) int {
			if all {
				return 1
			}
			return r.Attempts
		}),
		numbers("newest", rows, func(r *Row) int { return r.Attempts })).
		each(func(scan scanner) error {
			var id webhook.ID
			var a webhook.Attempt
			err := scan(&id, &a.Number, &a.URL, &a.StartedAt, &a.FinishedAt, &a.StatusCode, &a.ResponseBody, &a.ErrorCode, &a.ErrorMessage)
			attempts[id] = append(attempts[id], a)
			return err
		}))
	for _, list := range attempts {
		slices.SortFunc(list, func(a, b webhook.Attempt) int { return a.Number - b.Number })
	}
	return attempts, err
}
