package service

import (
	"context"
	"time"

	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

func newJob(kind string, filter store.DeliveryFilter) *store.Job {
	job := &store.Job{ID: webhook.NewID(), Kind: kind, Status: wire.JobRunning, Filter: filter}
	// A job works on what exists now, and so never on the rows that it makes.
	if end := webhook.FirstIDAt(job.ID.Time().Add(time.Millisecond)); filter.Before.IsZero() || end.Compare(filter.Before) < 0 {
		job.Filter.Before = end
	}
	return job
}

func (s *Service) replayFilter(ctx context.Context, tenant string, in wire.BulkReplay) (store.DeliveryFilter, error) {
	f, err := s.filter(ctx, tenant, wire.DeliveryQuery{
		Status: wire.DeadLetter, EndpointID: in.EndpointID, Event: in.Event, ErrorCode: in.ErrorCode, Since: in.Since, Until: in.Until,
	})
	f.Replayable, f.DeadBy = true, time.Now()
	return f, err
}

// ReplayAll starts a job that replays each matching dead letter that has not been replayed.
func (s *Service) ReplayAll(ctx context.Context, tenant string, in wire.BulkReplay) (wire.Job, error) {
	f, err := s.replayFilter(ctx, tenant, in)
	if err != nil {
		return wire.Job{}, err
	}
	if f.Endpoints != nil && len(f.Endpoints) == 0 {
		return wire.Job{}, webhook.NotFound("endpoint", in.EndpointID)
	}
	job := newJob(store.ReplayJob, f)
	if job.Total, err = s.db.Log.CountDeliveries(ctx, job.Filter, store.NoCap); err != nil {
		return wire.Job{}, err
	}
	if in.DryRun {
		job.Status = wire.JobCompleted
	}
	return job.View(), s.db.Jobs.CreateJob(ctx, job)
}

// Backfill starts a job that delivers the past events that an endpoint wants and never got.
func (s *Service) Backfill(ctx context.Context, tenant, id string, in wire.Backfill) (wire.Job, error) {
	_, endpoint, err := s.find(ctx, tenant, id)
	if err != nil {
		return wire.Job{}, err
	}
	if in.Since.IsZero() {
		return wire.Job{}, webhook.Invalid("since", "is required; give the time of the first event to deliver")
	}
	f := store.DeliveryFilter{Tenant: tenant, Endpoints: []webhook.ID{endpoint.Key}}
	if err := setTimeRange(&f, in.Since, in.Until); err != nil {
		return wire.Job{}, err
	}
	retention, err := s.db.Jobs.Retention(ctx, s.settings.Retention)
	if err != nil {
		return wire.Job{}, err
	}
	// An older event may be kept for another's dead letter, while the proof that this endpoint got it is gone.
	if oldest := webhook.FirstIDAt(time.Now().Add(-retention.Finished)); f.After.Compare(oldest) < 0 {
		f.After = oldest
	}
	job := newJob(store.BackfillJob, f)
	missed, err := s.db.Jobs.CountMissed(ctx, job.Filter)
	if err != nil {
		return wire.Job{}, err
	}
	for eventType, count := range missed {
		if webhook.NewMatcher(&webhook.Event{Type: eventType}).Subscribed(endpoint) {
			job.Total += count
		}
	}
	return job.View(), s.db.Jobs.CreateJob(ctx, job)
}

// Job returns a job with its progress.
func (s *Service) Job(ctx context.Context, tenant, id string) (wire.Job, error) {
	job, err := s.db.Jobs.Job(ctx, tenant, id)
	if err != nil {
		return wire.Job{}, err
	}
	return job.View(), nil
}

// StopJob stops a running job.
func (s *Service) StopJob(ctx context.Context, tenant, id string) (wire.Job, error) {
	job, err := s.db.Jobs.Job(ctx, tenant, id)
	if err != nil {
		return wire.Job{}, err
	}
	if job.Kind == store.EraseJob && job.Status == wire.JobRunning {
		return wire.Job{}, webhook.Conflict("", "erasing a tenant cannot be stopped half way")
	}
	if err := s.db.Jobs.StopJob(ctx, job.ID); err != nil {
		return wire.Job{}, err
	}
	return s.Job(ctx, tenant, id)
}
