package store

import (
	"context"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Result is an attempt to record.
type Result struct {
	Task, Run webhook.ID // the claim that it was made under
	Delivery  *webhook.Delivery
	Outcome   webhook.Outcome
	Decision  webhook.Decision
	// Next is the row that its chain sends next, if any. Record sets NextHolds if that is still
	// unfinished, and its tenant's endpoints and secrets are as they were when it was loaded.
	Next      *Row
	NextHolds bool
}

// Record writes attempts and what follows from them, each only if its claim still holds. It is
// safe to repeat. It returns the endpoints that now have work.
func (s *Store) Record(ctx context.Context, results []*Result) ([]protocol.Wake, error) {
	var wakes []protocol.Wake
	var succeeded, failed []*Result
	var leaving []*webhook.Delivery
	var dead []ending
	for _, r := range results {
		if r.Decision.Status == wire.Succeeded {
			succeeded = append(succeeded, r)
		} else {
			failed = append(failed, r)
		}
		if r.Decision.Status == wire.Retrying {
			wakes = append(wakes, protocol.Wake{Endpoint: r.Delivery.EndpointKey, DueAt: r.Decision.DueAt.UnixMilli()})
		} else if r.Delivery.Ordered {
			leaving = append(leaving, r.Delivery)
		}
		if r.Decision.Status == wire.DeadLetter {
			dead = append(dead, ending{r.Delivery.ID, r.Outcome.FinishedAt})
		}
	}
	var holding []webhook.ID
	err := s.db.write(ctx, append([]statement{
		lockOrderingGroups(leaving), s.recordSuccesses(succeeded), recordFailures(failed), noticeDeadLetters(dead), collect(nextThatHold(results), &holding),
	}, leaveOrderingGroups(leaving, &wakes)...)...)
	for _, r := range results {
		r.NextHolds = err == nil && r.Next != nil && slices.Contains(holding, r.Next.ID)
	}
	return wakes, err
}

const (
	claimHolds   = "i.run = (SELECT run FROM claims WHERE task = i.task)"
	attemptHolds = "outstanding.id == i.id AND outstanding.attempts = i.made AND " + claimHolds
)

// recordSuccesses also overrules a cancel that came during the attempt.
func (s *Store) recordSuccesses(results []*Result) statement {
	if s.db.isPostgres() {
		return withAttempts("DELETE FROM outstanding USING input i WHERE "+attemptHolds, results)
	}
	return withAttempts("DELETE FROM outstanding WHERE (id, attempts) = (SELECT id, made FROM input i WHERE "+claimHolds+")", results)
}

// recordFailures leaves ended a delivery that was ended during its attempt.
func recordFailures(results []*Result) statement {
	return withAttempts(`UPDATE outstanding SET
			status = CASE WHEN outstanding.due_at IS NULL THEN outstanding.status ELSE i.status END,
			due_at = CASE WHEN outstanding.due_at IS NOT NULL THEN i.due_at END,
			attempts = i.made + 1, finished_at = i.finished_at, error_code = i.error_code, error_message = NULL, crashes = 0, last_chance = false
		FROM input i WHERE `+attemptHolds, results,
		texts("status", results, func(r *Result) wire.Status { return r.Decision.Status }),
		times("due_at", results, func(r *Result) time.Time { return r.Decision.DueAt }))
}

// withAttempts runs change, and stores the attempt of each result whose row it changed.
func withAttempts(change string, results []*Result, more ...column) statement {
	record := bulk(change, append(more,
		ids("id", results, func(r *Result) webhook.ID { return r.Delivery.ID }),
		numbers("made", results, func(r *Result) int { return r.Delivery.Attempts }),
		ids("task", results, func(r *Result) webhook.ID { return r.Task }),
		ids("run", results, func(r *Result) webhook.ID { return r.Run }),
		texts("url", results, func(r *Result) string { return r.Outcome.URL }),
		times("started_at", results, func(r *Result) time.Time { return r.Outcome.StartedAt }),
		times("finished_at", results, func(r *Result) time.Time { return r.Outcome.FinishedAt }),
		numbers("status_code", results, func(r *Result) int { return r.Outcome.StatusCode }),
		texts("response_body", results, func(r *Result) string { return r.Outcome.ResponseBody }),
		texts("error_code", results, func(r *Result) wire.ErrorCode { return r.Outcome.ErrorCode }),
		texts("error_message", results, func(r *Result) string { return r.Outcome.ErrorMessage }))...)
	record.then = `INSERT INTO attempts (delivery_id, number, url, started_at, finished_at, status_code, response_body, error_code, error_message)
		SELECT id, made + 1, url, started_at, finished_at, status_code, response_body, error_code, error_message FROM changed`
	return record
}

func nextThatHold(results []*Result) statement {
	chained := slices.DeleteFunc(slices.Clone(results), func(r *Result) bool { return r.Next == nil })
	return bulk("SELECT i.id FROM input i WHERE "+isUnfinished("i.id")+" AND (SELECT version FROM tenants WHERE id = i.tenant) = i.version",
		ids("id", chained, func(r *Result) webhook.ID { return r.Next.ID }),
		texts("tenant", chained, func(r *Result) string { return r.Next.Tenant.ID }),
		ids("version", chained, func(r *Result) webhook.ID { return r.Next.Tenant.Version }))
}
