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

// Record is an attempt to store: what happened, and what follows.
type Record struct {
	Task     webhook.ID // whose claim it was made under; zero for a poller's attempt
	Worker   webhook.ID
	Delivery *webhook.Delivery
	// EndpointVersion is that of the settings with which it was sent.
	EndpointVersion int64
	Outcome         webhook.Outcome
	Decision        webhook.Decision
	// Next is the row that its chain sends next, if any. Record sets NextHolds if that is now
	// first in its group, neither its endpoint nor the queue is held, and its tenant's endpoints and secrets are as they were when it was loaded.
	Next      *Row
	NextHolds bool
}

// AttemptID names the attempt.
func (r *Record) AttemptID() protocol.AttemptID {
	return protocol.AttemptID{Delivery: r.Delivery.ID, Attempts: r.Delivery.Attempts}
}

// Record writes attempts and what follows from them, each only if its claim still holds. It is
// safe to repeat. It returns what the leader must be told.
func (s *RunQueue) Record(ctx context.Context, records []*Record) (protocol.Notification, error) {
	notification := notificationOf(records)
	var succeeded, failed []*Record
	var ordered, leaving []*webhook.Delivery
	var dead []ending
	for _, r := range records {
		if r.Decision.Status == wire.Succeeded {
			succeeded = append(succeeded, r)
		} else {
			failed = append(failed, r)
		}
		if r.Delivery.Ordered {
			if ordered = append(ordered, r.Delivery); r.Decision.Status != wire.Retrying {
				leaving = append(leaving, r.Delivery)
			}
		}
		if r.Decision.Status == wire.DeadLetter {
			dead = append(dead, ending{r.Delivery.ID, r.Outcome.FinishedAt})
		}
	}
	var holding []webhook.ID
	err := s.db.Write(ctx, "record attempts", slices.Concat([]db.Statement{
		lockOrderingGroups(ordered), s.recordSuccesses(succeeded), recordFailures(failed), wakeRecovered(failed, &notification.Wakes), keepRetryTimes(failed),
		eraseLateResponses(records), noticeDeadLetters(dead), s.endPolls(records), holdEndpoints(failed),
	}, leaveOrderingGroups(leaving, &notification.Wakes), []db.Statement{db.Collect(nextThatHold(records), &holding)})...)
	if err == nil {
		s.log.counters.add(records)
	}
	for _, r := range records {
		r.NextHolds = err == nil && r.Next != nil && slices.Contains(holding, r.Next.ID)
	}
	return notification, err
}

func notificationOf(records []*Record) (n protocol.Notification) {
	n.Completions = make([]protocol.Completion, 0, len(records))
	for _, r := range records {
		d, o := r.Delivery, r.Outcome
		completion := protocol.Completion{
			AttemptID: r.AttemptID(), Task: r.Task, ErrorCode: o.ErrorCode,
			DurationMs: o.FinishedAt.Sub(o.StartedAt).Milliseconds(), HoldMs: o.Hold().Milliseconds(),
		}
		if o.ErrorCode != "" {
			completion.FailedAt = o.FinishedAt.UnixMilli()
		}
		if r.Task.IsZero() {
			n.Polled = append(n.Polled, protocol.Polled{Endpoint: d.EndpointKey, Completion: completion})
		} else {
			n.Completions = append(n.Completions, completion)
		}
		if r.Decision.Status == wire.Retrying {
			n.Wakes = append(n.Wakes, protocol.Wake{Endpoint: d.EndpointKey, DueAt: r.Decision.DueAt.UnixMilli()})
		}
		if d.Status == wire.Retrying || r.Decision.Status != wire.Succeeded {
			n.Changed = append(n.Changed, d.ID)
		}
	}
	return n
}

const (
	claimHolds   = "(i.task IS NULL OR i.worker = (SELECT worker FROM claims WHERE task = i.task))"
	attemptHolds = "outstanding.id == i.id AND outstanding.attempts = i.made AND " + claimHolds
)

// recordSuccesses also overrules a cancel that came during the attempt.
func (s *RunQueue) recordSuccesses(records []*Record) db.Statement {
	if s.db.IsPostgres() {
		return withAttempts("DELETE FROM outstanding USING input i WHERE "+attemptHolds, records)
	}
	return withAttempts("DELETE FROM outstanding WHERE (id, attempts) = (SELECT id, made FROM input i WHERE "+claimHolds+")", records)
}

// wasRecovered holds for a delivery whose schedule began again during its attempt. The worker decided without knowing that.
const wasRecovered = "outstanding.schedule_from <> i.schedule_from"

// recordFailures leaves ended a delivery that was ended during its attempt, and behind another one that was put there.
func recordFailures(records []*Record) db.Statement {
	return withAttempts(`UPDATE outstanding SET
			status = CASE WHEN outstanding.due_at IS NULL OR `+wasRecovered+` THEN outstanding.status ELSE i.status END,
			due_at = CASE WHEN outstanding.due_at IS NULL OR `+wasRecovered+` THEN outstanding.due_at
				WHEN outstanding.due_at = `+behindAnotherSQL+` AND i.due_at IS NOT NULL THEN outstanding.due_at ELSE i.due_at END,
			schedule_from = CASE WHEN `+wasRecovered+` THEN i.made + 1 ELSE outstanding.schedule_from END,
			attempts = i.made + 1, finished_at = i.finished_at, error_code = i.error_code, error_message = NULL, crashes = 0, last_chance = false
		FROM input i WHERE `+attemptHolds, records, scheduleColumn(records),
		db.Texts("status", records, func(r *Record) wire.Status { return r.Decision.Status }),
		db.Times("due_at", records, func(r *Record) time.Time { return r.Decision.DueAt }))
}

func wakeRecovered(records []*Record, wakes *[]protocol.Wake) db.Statement {
	retries := slices.DeleteFunc(slices.Clone(records), func(r *Record) bool { return r.Delivery.Attempts == 0 }) // nothing else is recovered
	return wakesInto(db.Bulk("SELECT outstanding.endpoint_key, outstanding.due_at FROM input i JOIN outstanding ON outstanding.id == i.id WHERE "+
		wasRecovered+" AND coalesce(outstanding.due_at, "+behindAnotherSQL+") < "+behindAnotherSQL,
		db.IDs("id", retries, func(r *Record) webhook.ID { return r.Delivery.ID }), scheduleColumn(retries)), wakes)
}

func scheduleColumn(records []*Record) db.Column {
	return db.Numbers("schedule_from", records, func(r *Record) int { return r.Delivery.ScheduleFrom })
}

// withAttempts runs change, and stores the attempt of each result whose row it changed.
func withAttempts(change string, records []*Record, more ...db.Column) db.Statement {
	record := db.Bulk(change, append(more,
		db.IDs("id", records, func(r *Record) webhook.ID { return r.Delivery.ID }),
		db.Numbers("made", records, func(r *Record) int { return r.Delivery.Attempts }),
		db.IDs("task", records, func(r *Record) webhook.ID { return r.Task }),
		db.IDs("worker", records, func(r *Record) webhook.ID { return r.Worker }),
		db.IDs("endpoint", records, func(r *Record) webhook.ID { return r.Delivery.EndpointKey }),
		db.Texts("url", records, func(r *Record) string { return r.Outcome.URL }),
		db.Times("started_at", records, func(r *Record) time.Time { return r.Outcome.StartedAt }),
		db.Times("finished_at", records, func(r *Record) time.Time { return r.Outcome.FinishedAt }),
		db.Numbers("status_code", records, func(r *Record) int { return r.Outcome.StatusCode }),
		db.Texts("response_body", records, func(r *Record) string { return r.Outcome.ResponseBody }),
		db.Texts("location", records, func(r *Record) string { return r.Outcome.Location }),
		db.Texts("error_code", records, func(r *Record) wire.ErrorCode { return r.Outcome.ErrorCode }),
		db.Texts("error_message", records, func(r *Record) string { return r.Outcome.ErrorMessage }))...)
	record.Then = `INSERT INTO attempts (delivery_id, number, url, started_at, finished_at, status_code, response_body, location, error_code, error_message, succeeded_for)
		SELECT id, made + 1, url, started_at, finished_at, status_code, response_body, location, error_code, error_message, CASE error_code WHEN '' THEN endpoint END FROM changed`
	return record
}

func nextThatHold(records []*Record) db.Statement {
	chained := slices.DeleteFunc(slices.Clone(records), func(r *Record) bool { return r.Next == nil })
	return db.Bulk("SELECT i.id FROM input i WHERE (SELECT due_at FROM outstanding WHERE id = i.id) < "+behindAnotherSQL+" AND (SELECT version FROM tenants WHERE id = i.tenant) = i.version"+
		" AND coalesce((SELECT held_until FROM throttles WHERE endpoint_key = i.endpoint), 0) <= i.now AND NOT (SELECT paused FROM deployment)",
		db.IDs("endpoint", chained, func(r *Record) webhook.ID { return r.Next.EndpointKey }),
		db.Times("now", chained, func(r *Record) time.Time { return r.Outcome.FinishedAt }),
		db.IDs("id", chained, func(r *Record) webhook.ID { return r.Next.ID }),
		db.Texts("tenant", chained, func(r *Record) string { return r.Next.Tenant.ID }),
		db.IDs("version", chained, func(r *Record) webhook.ID { return r.Next.Tenant.Version }))
}
