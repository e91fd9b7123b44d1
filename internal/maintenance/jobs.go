package maintenance

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// runJobs gives each tenant's oldest job a step in turn, until none is left.
func (m *Maintainer) runJobs(ctx context.Context) error {
	for {
		jobs, err := m.db.Jobs.RunningJobs(ctx)
		if err != nil || len(jobs) == 0 {
			return err
		}
		for _, job := range jobs {
			err = errors.Join(err, m.step(ctx, job))
		}
		if err != nil {
			return err
		}
	}
}

func (m *Maintainer) step(ctx context.Context, job *store.Job) (err error) {
	var notification protocol.Notification
	switch job.Kind {
	case store.ReplayJob:
		notification.Wakes, err = m.replayStep(ctx, job)
	case store.BackfillJob:
		notification.Wakes, err = m.backfillStep(ctx, job)
	case store.EraseJob:
		notification, err = m.db.Jobs.EraseStep(ctx, job, stepRows)
	default:
		err = fmt.Errorf("a job is of the kind %q, which needs a newer recapito", job.Kind)
	}
	m.notify(notification)
	return err
}

func (m *Maintainer) replayStep(ctx context.Context, job *store.Job) ([]protocol.Wake, error) {
	rows, more, err := m.db.Log.OldestDeliveries(ctx, job.Filter, stepRows)
	if err != nil {
		return nil, err
	}
	step := store.Step{Job: job, Reached: job.Filter.After, Last: !more}
	var replays []*webhook.Delivery
	for _, row := range rows {
		if step.Reached = row.ID; row.Endpoint() != nil {
			replays = append(replays, row.NewReplay())
		}
	}
	return m.db.Jobs.ReplayStep(ctx, step, replays)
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
		if i > 0 && time.Since(started) > pollPause { // a slow filter must not hold up other tenants' jobs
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
