package store

import (
	"context"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// ending is a delivery with the time at which a commit ends it.
type ending struct {
	delivery webhook.ID
	at       time.Time
}

func endingColumns(endings []ending) []column {
	return []column{
		ids("id", endings, func(e ending) webhook.ID { return e.delivery }),
		times("ended_at", endings, func(e ending) time.Time { return e.at }),
	}
}

// Ending is how deliveries are finished without an attempt.
type Ending struct {
	Status       wire.Status
	ErrorCode    wire.ErrorCode // empty keeps the last attempt's
	ErrorMessage string
}

// End finishes those of rows that are still unfinished, and returns the notification of it.
func (s *Store) End(ctx context.Context, rows []*Row, how Ending) (notification protocol.Notification, ended int, err error) {
	now := time.Now()
	var endings, dead []ending
	var leaving []*webhook.Delivery
	for _, r := range rows {
		endings = append(endings, ending{r.ID, now})
		if r.Ordered {
			leaving = append(leaving, &r.Delivery)
		}
		if r.Attempts > 0 || how.Status == wire.DeadLetter {
			notification.Changed = append(notification.Changed, r.ID)
		}
	}
	if how.Status == wire.DeadLetter {
		dead = endings
	}
	end := bulk(`
		UPDATE outstanding SET status = i.status, due_at = NULL, finished_at = i.ended_at,
			error_code = coalesce(nullif(i.error_code, ''), outstanding.error_code), error_message = nullif(i.error_message, '')
		FROM input i WHERE outstanding.id == i.id AND coalesce(outstanding.due_at, 0) > 0 RETURNING outstanding.id`,
		append(endingColumns(endings),
			texts("status", endings, func(ending) wire.Status { return how.Status }),
			texts("error_code", endings, func(ending) wire.ErrorCode { return how.ErrorCode }),
			texts("error_message", endings, func(ending) string { return how.ErrorMessage }))...).
		each(func(scanner) error { ended++; return nil })
	err = s.db.write(ctx, slices.Concat([]statement{lockOrderingGroups(leaving), end, noticeDeadLetters(dead)}, leaveOrderingGroups(leaving, &notification.Wakes))...)
	return notification, ended, err
}

// Unfinished returns some of an endpoint's unfinished deliveries, not filled.
func (s *Store) Unfinished(ctx context.Context, endpoint webhook.ID, limit int) (rows []*Row, err error) {
	err = s.db.read(ctx, rowsInto(query(selectRows+
		"(SELECT id FROM outstanding WHERE endpoint_key = $1 AND due_at IS NOT NULL ORDER BY due_at, id LIMIT $2) i"+withRows, endpoint, limit), &rows))
	return rows, err
}
