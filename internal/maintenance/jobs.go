package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	// busyPause is the wait for rows that another commit holds.
	busyPause   = 5 * time.Millisecond
	longestStep = 200 * time.Millisecond
)

func (m *Maintainer) runJobs(ctx context.Context) error { return m.stepJobs(ctx, false) }

// listJobs has a loop of its own, since a listing is one long step.
func (m *Maintainer) listJobs(ctx context.Context) error { return m.stepJobs(ctx, true) }

// stepJobs gives one job of each tenant a step in turn, until none is left or all fail.
func (m *Maintainer) stepJobs(ctx context.Context, unlisted bool) error {
	for {
		jobs, err := m.db.Jobs.RunningJobs(ctx)
		if err != nil {
			return err
		}
		jobs = slices.DeleteFunc(jobs, func(job *store.Job) bool { return job.NeedsListing() != unlisted })
		var failures []error
		for _, job := range jobs {
			if err := m.step(ctx, job); errors.Is(err, store.ErrBusy) {
				loop.Sleep(ctx, busyPause)
			} else if err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", job.View().ID, err))
			}
		}
		if err := errors.Join(failures...); len(failures) == len(jobs) {
			return err
		} else if err != nil {
			slog.Warn("could not run a job", "error", err)
		}
	}
}

func (m *Maintainer) step(ctx context.Context, job *store.Job) (err error) {
	var notification protocol.Notification
	switch job.Kind {
	case wire.BackfillJob:
		notification.Wakes, err = m.backfillStep(ctx, job)
	case wire.EraseTenantJob:
		notification, err = m.db.Jobs.EraseStep(ctx, job, stepRows)
	case wire.RetryJob, wire.ReplayJob, wire.CancelJob, wire.DismissJob, wire.RecoverJob, wire.RunJob, wire.RecallJob, wire.EraseEventsJob:
		notification, err = m.partStep(ctx, job)
	default:
		err = fmt.Errorf("a job is of the kind %q, which needs a newer recapito", job.Kind)
	}
	m.notify(notification)
	return err
}

func (m *Maintainer) partStep(ctx context.Context, job *store.Job) (notification protocol.Notification, err error) {
	if job.NeedsListing() {
		return notification, m.db.Jobs.ListStep(ctx, job)
	}
	part, err := m.db.Jobs.NextPart(ctx, job)
	if err != nil {
		return notification, err
	}
	if job.IsOfEvents() {
		return m.db.Jobs.RecallStep(ctx, job, part)
	}
	rows, err := m.db.Log.RowsWithoutData(ctx, part.IDs())
	if err != nil {
		return notification, err
	}
	var actions store.Actions
	for _, row := range rows {
		if !isDealtWith(job, row) {
			_ = service.Plan(&actions, job.Kind, row) // one that no longer allows it is passed by
		}
	}
	return m.db.Jobs.ApplyStep(ctx, job, part, actions)
}

// isDealtWith reports whether somebody has seen to a row since the job listed it. So asking twice sends nothing twice.
func isDealtWith(job *store.Job, row *store.Row) bool {
	switch {
	case !row.Status.Unfinished() && (row.Resolution != "" || !row.ReplayedAt.IsZero()):
		return true
	case job.Kind == wire.RetryJob || job.Kind == wire.RecoverJob || job.Kind == wire.RunJob:
		return row.FailedAt.After(cmp.Or(job.ConfirmedAt, job.ID.Time()))
	}
	return job.Kind == wire.ReplayJob && row.Status != job.Filter.Status
}

func (m *Maintainer) backfillStep(ctx context.Context, job *store.Job) ([]protocol.Wake, error) {
	tenant, err := m.db.Config.Tenant(ctx, job.Filter.Tenant)
	if err != nil {
		return nil, err
	}
	endpoint := tenant.ByKey[job.Filter.Endpoints[0]]
	if endpoint == nil {
		return nil, m.db.Jobs.StopJob(ctx, job.ID)
	}
	events, more, err := m.db.Jobs.Missed(ctx, job.Filter, stepRows)
	if err != nil {
		return nil, err
	}
	step := store.Step{Job: job, Reached: job.Filter.After, Last: !more}
	var deliveries []*webhook.Delivery
	started := time.Now()
	for i, event := range events {
		if i > 0 && time.Since(started) > longestStep { // a slow filter must not hold up other tenants' jobs
			step.Last = false
			break
		}
		step.Reached = event.Key
		matcher := webhook.NewMatcher(event)
		if match, err := matcher.Match(ctx, endpoint); err != nil {
			return nil, err
		} else if match.Wanted {
			deliveries = append(deliveries, webhook.NewDelivery(event, endpoint))
		} else if matcher.Subscribed(endpoint) {
			step.Passed++
		}
	}
	return m.db.Jobs.BackfillStep(ctx, step, deliveries)
}
