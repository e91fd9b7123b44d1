package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// ErrBusy says that another commit holds, or has just changed, one of the rows. Nothing was changed, and the next try will most likely work.
var ErrBusy = errors.New("another commit is changing the same rows")

// recallRows is about how many deliveries one commit recalls. It takes whole events, and at least one.
const recallRows = 2 * StepRows

// Recalled is what one commit of a recall did.
type Recalled struct {
	Applied
	// Left is the events that did not fit in it.
	Left []Item
}

// Recall stops some of the events for good, and with erase also removes their data.
func (s *Jobs) Recall(ctx context.Context, events []Item, erase bool) (done Recalled, err error) {
	if events, done.Left, err = s.oneCommitOf(ctx, events, &done.Notification); err != nil {
		return done, err
	}
	err = s.db.Transact(ctx, "recall events", func(run db.Runner) error {
		if err := run(ctx, db.Lock(db.HistoryLock)); err != nil {
			return err
		}
		return s.recall(ctx, run, events, erase, &done.Applied)
	})
	return done, err
}

// RecallStep is Recall for a part of a job.
func (s *Jobs) RecallStep(ctx context.Context, job *Job, part Part) (protocol.Notification, error) {
	var done Applied
	events, left, err := s.oneCommitOf(ctx, part.Items, &done.Notification)
	if err != nil {
		return done.Notification, err
	}
	err = s.inPart(ctx, job, part, func(run db.Runner) (int, []Item, error) {
		return len(events), left, s.recall(ctx, run, events, job.Kind == wire.EraseEventsJob, &done)
	})
	return done.Notification, err
}

// oneCommitOf first writes the events' deliveries that are only planned, which a recall would miss.
func (s *Jobs) oneCommitOf(ctx context.Context, events []Item, notification *protocol.Notification) (taken, left []Item, err error) {
	if notification.Wakes, err = writePlansOf(ctx, s.db, events[:min(len(events), StepRows)]); err != nil {
		return nil, nil, err
	}
	deliveries := map[webhook.ID]int{}
	err = s.db.Read(ctx, "count events' deliveries", db.Bulk("SELECT i.key, (SELECT count(*) FROM deliveries d WHERE d.event_key = i.key) FROM input i",
		itemColumns(events[:min(len(events), StepRows)])...).Each(func(scan db.Scanner) error {
		var event webhook.ID
		var count int
		err := scan(&event, &count)
		deliveries[event] = count
		return err
	}))
	count := 0
	for rows := 0; count < min(len(events), StepRows) && rows < recallRows; count++ {
		rows += deliveries[events[count].ID]
	}
	return events[:count], events[count:], err
}

// recall needs the history lock, which every replay, backfill and notice takes too. So each of those either
// has committed its deliveries, which are then cancelled here, or will find the event recalled.
func (s *Jobs) recall(ctx context.Context, run db.Runner, events []Item, erase bool, done *Applied) error {
	if erase { // a dead letter's notice repeats its labels and its error
		var notices []Item
		if err := run(ctx, db.Bulk("SELECT e.key, e.tenant FROM input i JOIN events e ON e.notice_of == i.key", itemColumns(events)...).
			Each(func(scan db.Scanner) error {
				var notice Item
				err := scan(&notice.ID, &notice.Tenant)
				notices = append(notices, notice)
				return err
			})); err != nil {
			return err
		}
		// A selection by label has the notices already.
		events = slices.Compact(slices.SortedFunc(slices.Values(append(notices, events...)), func(a, b Item) int { return a.ID.Compare(b.ID) }))
	}
	var rows []*Row
	if err := run(ctx, rowsInto(db.Bulk(selectRows+"("+deliveriesOfEvents+") i"+withRows, itemColumns(events)...), &rows)); err != nil {
		return err
	}
	var unfinished, failed []*Row
	for _, r := range rows {
		if r.Status.Unfinished() {
			unfinished = append(unfinished, r)
		}
		if r.Status != wire.Succeeded {
			failed = append(failed, r)
		}
		if r.Status == wire.DeadLetter {
			done.Notification.Changed = append(done.Notification.Changed, r.ID)
		}
	}
	var resolved []webhook.ID
	resolve := db.Bulk(`UPDATE outstanding SET resolution = 'recalled', ordering_key = CASE WHEN NOT i.erase THEN outstanding.ordering_key END FROM input i
		WHERE outstanding.id == i.id AND coalesce(outstanding.due_at, 0) = 0 AND `+s.db.NotLocked("outstanding", "i.id")+" RETURNING outstanding.id",
		rowIDs(failed), db.Flags("erase", failed, func(*Row) bool { return erase }))
	if err := run(ctx, append(endRows(s.db, unfinished, Ending{Status: wire.Cancelled}, done), db.Collect(resolve, &resolved))...); err != nil {
		return err
	}
	if len(resolved) < len(failed) {
		return ErrBusy
	}
	if erase {
		return eraseEvents(ctx, run, events, rows)
	}
	return run(ctx, db.Bulk("UPDATE events SET recalled_at = coalesce(events.recalled_at, i.now)"+theEvents, timedColumns(events)...))
}

const theEvents = " FROM input i WHERE events.tenant = i.tenant AND events.key = i.key"

func timedColumns(events []Item) []db.Column {
	now := time.Now()
	return append(itemColumns(events), db.Times("now", events, func(Item) time.Time { return now }))
}

// An error may quote what a receiver said, or the event's data.
const (
	erasedMessage  = "'(erased with its event)'"
	eraseResponses = "UPDATE attempts SET response_body = '', location = '', error_message = CASE attempts.error_code WHEN '' THEN '' ELSE " + erasedMessage + " END FROM input i"
)

// eraseEvents needs every row of outstanding that the events have to be locked: see eraseLateResponses.
func eraseEvents(ctx context.Context, run db.Runner, events []Item, rows []*Row) error {
	var ofEvents, ofDeliveries []labelRow
	if err := run(ctx,
		labelsInto(db.Bulk("SELECT e.key, e.tenant, coalesce(e.labels, '{}') FROM input i JOIN events e ON e.tenant = i.tenant AND e.key = i.key", itemColumns(events)...), nil, &ofEvents),
		labelsInto(db.Bulk("SELECT "+labelsOfDelivery+" FROM input i JOIN deliveries ON deliveries.id = i.id", rowIDs(rows)), nil, &ofDeliveries)); err != nil {
		return err
	}
	null := s2.EncodeSnappy(nil, []byte("null"))
	return run(ctx, deleteEventLabels(ofEvents), deleteDeliveryLabels(ofDeliveries),
		db.Bulk(eraseResponses+" WHERE attempts.delivery_id = i.id", rowIDs(rows)),
		db.Bulk("UPDATE filter_errors SET last_error = "+erasedMessage+" FROM input i WHERE filter_errors.last_event == i.key", itemColumns(events)...),
		// Schema 1 did not note which event an error came from, so it may be any of these.
		db.Bulk("UPDATE filter_errors SET last_error = "+erasedMessage+" WHERE last_event IS NULL"+
			" AND (SELECT tenant FROM endpoints e WHERE e.key = endpoint_key) IN (SELECT tenant FROM input)", itemColumns(events)...),
		db.Bulk(`UPDATE events SET recalled_at = coalesce(events.recalled_at, i.now), erased_at = coalesce(events.erased_at, i.now),
			data = i.data, size = 4, labels = NULL, digest = NULL, ordering_key = ''`+theEvents,
			append(timedColumns(events), db.Blobs("data", events, func(Item) []byte { return null }))...))
}

// eraseLateResponses covers an attempt that was in flight while its event was erased. The record has waited for the erasure's lock
// on the delivery's row, so this later statement sees the erasure. An erasure that finds the row locked tries again.
func eraseLateResponses(records []*Record) db.Statement {
	records = slices.DeleteFunc(slices.Clone(records), func(r *Record) bool {
		return r.Outcome.ResponseBody == "" && r.Outcome.Location == "" && r.Outcome.ErrorMessage == ""
	})
	return db.Bulk(eraseResponses+` WHERE attempts.delivery_id = i.id AND attempts.number = i.number
		AND (SELECT erased_at FROM events e WHERE e.tenant = i.tenant AND e.key = i.event) IS NOT NULL`,
		db.IDs("id", records, func(r *Record) webhook.ID { return r.Delivery.ID }),
		db.Numbers("number", records, func(r *Record) int { return r.Delivery.Attempts + 1 }),
		db.Texts("tenant", records, func(r *Record) string { return r.Delivery.Event.Tenant }),
		db.IDs("event", records, func(r *Record) webhook.ID { return r.Delivery.Event.Key }))
}
