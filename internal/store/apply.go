package store

import (
	"context"
	"slices"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Actions is what is to be done to filled rows, by one call or by one step of a job.
type Actions struct {
	Retry, Cancel, Dismiss []*Row
	// Replay needs the rows' endpoints.
	Replay []*Row
	// Recovering gives each retry its whole schedule again, and puts it ahead of its endpoint's backlog.
	Recovering bool
}

// Applied is what came of Actions. A row that had changed since it was read, or that another commit held, is not in it.
type Applied struct {
	Deliveries []webhook.ID
	// Replays has the new delivery of each of those that was replayed.
	Replays      []*webhook.Delivery
	Notification protocol.Notification
}

// Apply carries out the action for one delivery, or returns ErrBusy.
func (s *Jobs) Apply(ctx context.Context, actions Actions) (done Applied, err error) {
	err = s.db.Transact(ctx, "change a delivery", func(run db.Runner) error {
		if len(actions.Replay) > 0 {
			if err := run(ctx, db.Lock(db.HistoryLock)); err != nil {
				return err
			}
		}
		if err := s.apply(ctx, run, actions, &done); err != nil || len(done.Deliveries) > 0 {
			return err
		}
		return ErrBusy
	})
	return done, err
}

// ApplyStep carries out the actions for a part of a job. The rows that it passes by stay in the part.
func (s *Jobs) ApplyStep(ctx context.Context, job *Job, part Part, actions Actions) (protocol.Notification, error) {
	var done Applied
	err := s.inPart(ctx, job, part, func(run db.Runner) (count int, left []Item, err error) {
		err = s.apply(ctx, run, actions, &done)
		changed := setOf(done.Deliveries)
		for _, r := range slices.Concat(actions.Retry, actions.Cancel, actions.Dismiss, actions.Replay) {
			if !changed[r.ID] {
				left = append(left, Item{ID: r.ID})
			}
		}
		return len(changed), left, err
	})
	return done.Notification, err
}

func (s *Jobs) apply(ctx context.Context, run db.Runner, actions Actions, done *Applied) error {
	replays := make([]*webhook.Delivery, len(actions.Replay))
	for i, r := range actions.Replay {
		replays[i] = webhook.NewDelivery(r.Event, r.Endpoint())
		replays[i].ReplayOf = r.ID
	}
	ordered := slices.DeleteFunc(slices.Clone(replays), func(d *webhook.Delivery) bool { return !d.Ordered })
	dismiss := db.Bulk(`UPDATE outstanding SET resolution = 'dismissed' FROM input i WHERE outstanding.id == i.id
		AND outstanding.status || '' = 'dead_letter' AND outstanding.resolution IS NULL AND `+s.db.NotLocked("outstanding", "i.id")+" RETURNING outstanding.id", rowIDs(actions.Dismiss))
	// Every ordering lock is taken first and at once, as every other commit does.
	statements := []db.Statement{lockOrderingGroups(append(ordered, orderedOf(slices.Concat(actions.Retry, actions.Cancel))...)), db.Collect(dismiss, &done.Deliveries)}
	if err := run(ctx, append(statements, endRows(s.db, actions.Cancel, Ending{Status: wire.Cancelled}, done)...)...); err != nil {
		return err
	}
	for _, r := range slices.Concat(actions.Retry, actions.Dismiss, actions.Replay) {
		if r.Status == wire.Retrying || r.Status == wire.DeadLetter {
			done.Notification.Changed = append(done.Notification.Changed, r.ID)
		}
	}
	if err := s.retry(ctx, run, actions.Retry, actions.Recovering, done); err != nil {
		return err
	}
	return s.replay(ctx, run, actions.Replay, replays, done)
}

func orderedOf(rows []*Row) (ordered []*webhook.Delivery) {
	for _, r := range rows {
		if r.Ordered {
			ordered = append(ordered, &r.Delivery)
		}
	}
	return ordered
}

// isAsRead is the condition that a row of outstanding is free, and as stateColumns have it.
func (s *Jobs) isAsRead() string {
	return `outstanding.id == i.id AND outstanding.status || '' = i.status AND outstanding.attempts = i.attempts
		AND coalesce(outstanding.resolution, '') = i.resolution AND ` + s.db.NotLocked("outstanding", "i.id")
}

func stateColumns(rows []*Row, more ...db.Column) []db.Column {
	return append(more, rowIDs(rows),
		db.Texts("status", rows, func(r *Row) wire.Status { return r.Status }),
		db.Numbers("attempts", rows, func(r *Row) int { return r.Attempts }),
		db.Texts("resolution", rows, func(r *Row) wire.Resolution { return r.Resolution }))
}
