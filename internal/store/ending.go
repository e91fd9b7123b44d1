package store

import (
	"context"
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
	var done Applied
	err = s.db.Write(ctx, "end deliveries", endRows(s.db, rows, how, &done)...)
	return done.Notification, len(done.Deliveries), err
}

func endRows(in db.DB, rows []*Row, how Ending, done *Applied) []db.Statement {
	notification := &done.Notification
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
		FROM input i WHERE outstanding.id == i.id AND coalesce(outstanding.due_at, 0) > 0 AND `+in.NotLocked("outstanding", "i.id")+` RETURNING outstanding.id`,
		append(endingColumns(endings),
			db.Texts("status", endings, func(ending) wire.Status { return how.Status }),
			db.Texts("error_code", endings, func(ending) wire.ErrorCode { return how.ErrorCode }),
			db.Texts("error_message", endings, func(ending) string { return how.ErrorMessage }))...)
	return append([]db.Statement{lockOrderingGroups(leaving), db.Collect(end, &done.Deliveries), noticeDeadLetters(dead)}, leaveOrderingGroups(leaving, &notification.Wakes)...)
}

// Unfinished returns some of an endpoint's unfinished deliveries, not filled.
func (s *RunQueue) Unfinished(ctx context.Context, endpoint webhook.ID, limit int) (rows []*Row, err error) {
	err = s.db.Read(ctx, "list an endpoint's unfinished deliveries", rowsInto(db.Query(selectRows+
		"(SELECT id FROM outstanding WHERE endpoint_key = $1 AND due_at IS NOT NULL ORDER BY due_at, id LIMIT $2) i"+withRows, endpoint, limit), &rows))
	return rows, err
}
