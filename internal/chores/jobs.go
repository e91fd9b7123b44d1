package chores

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// runJobs gives each tenant's oldest job a step in turn, until none is left.
func (c *Chores) runJobs(ctx context.Context) error {
	for {
		jobs, err := c.db.RunningJobs(ctx)
		if err != nil || len(jobs) == 0 {
			return err
		}
		for _, job := range jobs {
			err = errors.Join(err, c.step(ctx, job))
		}
		if err != nil {
			return err
		}
	}
}

func (c *Chores) step(ctx context.Context, job *store.Job) (err error) {
	var news webhook.News
	switch job.Kind {
	case store.ReplayJob:
		news.Wakes, err = c.replayStep(ctx, job)
	case store.BackfillJob:
		news.Wakes, err = c.backfillStep(ctx, job)
	case store.EraseJob:
		news, err = c.db.EraseStep(ctx, job, stepRows)
	default:
		err = fmt.Errorf("a job is of the kind %q, which needs a newer recapito", job.Kind)
	}
	c.report(news)
	return err
}

func (c *Chores) replayStep(ctx context.Context, job *store.Job) ([]webhook.Wake, error) {
	rows, more, err := c.db.OldestDeliveries(ctx, job.Filter, stepRows)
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
	return c.db.ReplayStep(ctx, step, replays)
}

func (c *Chores) backfillStep(ctx context.Context, job *store.Job) ([]webhook.Wake, error) {
	tenant, err := c.db.Tenant(ctx, job.Filter.Tenant)
	if err != nil {
		return nil, err
	}
	endpoint := tenant.ByKey[job.Filter.Endpoints[0]]
	if endpoint == nil {
		return nil, c.db.StopJob(ctx, job.ID)
	}
	events, more, err := c.db.Missed(ctx, job.Filter, stepRows)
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
	return c.db.BackfillStep(ctx, step, deliveries)
}
