package store

import (
	"context"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// ending is a delivery with the time at which a commit ends it.
type ending struct {
	delivery webhook.ID
	at       time.Time
}

func endingColumns(endings []ending) []db.Column {
	return []db.Column{
		db.IDs("id", endings, func(e ending) webhook.ID { return e.delivery }),
		db.Times("ended_at", endings, func(e ending) time.Time { return e.at }),
	}
}

// Ending is how deliveries are finished without an attempt.
type Ending struct {
	Status       wire.Status
	ErrorCode    wire.ErrorCode // empty keeps the last attempt's
	ErrorMessage string
}

// End finishes those of rows that are still unfinished, and returns the notification of it.
// It passes by a row that another commit holds, so the caller must look again for any that is left.
func (s *RunQueue) End(ctx context.Context, rows []*Row, how Ending) (notification protocol.Notification, ended int, err error) {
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
	end := db.Bulk(`
		UPDATE outstanding SET status = i.status, due_at = NULL, finished_at = i.ended_at,
			error_code = coalesce(nullif(i.error_code, ''), outstanding.error_code), error_message = nullif(i.error_message, '')
		FROM input i WHERE outstanding.id == i.id AND coalesce(outstanding.due_at, 0) > 0 AND `+s.db.NotLocked("outstanding", "i.id")+` RETURNING outstanding.id`,
		append(endingColumns(endings),
			db.Texts("status", endings, func(ending) wire.Status { return how.Status }),
			db.Texts("error_code", endings, func(ending) wire.ErrorCode { return how.ErrorCode }),
			db.Texts("error_message", endings, func(ending) string { return how.ErrorMessage }))...).
		Each(func(db.Scanner) error { ended++; return nil })
	err = s.db.Write(ctx, "end deliveries", slices.Concat([]db.Statement{lockOrderingGroups(leaving), end, noticeDeadLetters(dead)}, leaveOrderingGroups(leaving, &notification.Wakes))...)
	return notification, ended, err
}

// Unfinished returns some of an endpoint's unfinished deliveries, not filled.
func (s *RunQueue) Unfinished(ctx context.Context, endpoint webhook.ID, limit int) (rows []*Row, err error) {
	err = s.db.Read(ctx, "list an endpoint's unfinished deliveries", rowsInto(db.Query(selectRows+
		"(SELECT id FROM outstanding WHERE endpoint_key = $1 AND due_at IS NOT NULL ORDER BY due_at, id LIMIT $2) i"+withRows, endpoint, limit), &rows))
	return rows, err
}

// MakeDue brings forward the next attempt of an unfinished delivery, or gives a dead letter one
// more. It reports false if the row has changed since it was read.
func (s *RunQueue) MakeDue(ctx context.Context, r *Row, now time.Time) (bool, error) {
	const unchanged = " WHERE id = $1 AND status = $2"
	var changed webhook.ID
	statements := []db.Statement{db.Query(`UPDATE outstanding SET due_at = $3, status = 'retrying', last_chance = true, finished_at = NULL, crashes = 0`+
		unchanged+" RETURNING id", r.ID, string(r.Status), now).Into(&changed)}
	if r.Status.Unfinished() {
		statements = []db.Statement{
			db.Query(`UPDATE outstanding SET due_at = CASE WHEN due_at > $3 AND due_at < `+behindAnotherSQL+` THEN $3 ELSE due_at END`+
				unchanged+" RETURNING id", r.ID, string(r.Status), now).Into(&changed),
			db.Query("UPDATE turns SET due_at = $2 WHERE delivery_id = $1 AND due_at > $2", r.ID, now),
		}
	}
	err := s.db.Write(ctx, "make a delivery due", statements...)
	return !changed.IsZero(), err
}
