package service

import (
	"cmp"
	"context"
	"time"

	"github.com/recapito-dev/recapito/internal/admission"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// listingLimits leave the database a connection for lists, however many jobs are asked for at once.
var listingLimits = admission.Limits{Whole: 2, Share: 1, Largest: 1, Queued: 1000, Patience: 30 * time.Second}

// Start is when a job begins.
type Start wire.JobStatus

// A job that waits to be confirmed has listed its rows already, so its count is what it will work on.
const (
	AtOnce         = Start(wire.JobRunning)
	OnConfirmation = Start(wire.JobUnconfirmed)
)

// startJob lists the rows that match now, and stores the job that works on them.
func (s *Service) startJob(ctx context.Context, kind wire.JobKind, f store.DeliveryFilter, dryRun bool, start Start) (wire.Job, error) {
	permit, err := s.listing.Enter(ctx, f.Tenant, 1)
	if err != nil {
		return wire.Job{}, err
	}
	defer permit.Leave()
	job, list := store.NewJob(kind, f), s.db.Jobs.ListItems
	if dryRun {
		list = s.db.Jobs.CountItems
	}
	if err := list(ctx, job); err != nil {
		return wire.Job{}, err
	}
	return s.createJob(ctx, job, dryRun, start)
}

func (s *Service) createJob(ctx context.Context, job *store.Job, dryRun bool, start Start) (wire.Job, error) {
	if job.Status = wire.JobStatus(start); dryRun || job.Total == 0 {
		job.Status = wire.JobCompleted
	}
	return job.View(), s.db.Jobs.CreateJob(ctx, job)
}

// Bulk makes a job that retries, replays, cancels or dismisses each delivery that matches now and allows it.
func (s *Service) Bulk(ctx context.Context, tenant string, kind wire.JobKind, in wire.Selection, start Start) (wire.Job, error) {
	f, err := s.filter(ctx, tenant, wire.DeliveryQuery{
		Status: in.Status, Event: in.Event, EndpointID: in.EndpointID, EventID: in.EventID, ErrorCode: in.ErrorCode, Labels: in.Labels,
		Since: in.Since, Until: in.Until, Unresolved: in.Unresolved,
	})
	if err != nil {
		return wire.Job{}, err
	}
	if f.Endpoints != nil && len(f.Endpoints) == 0 {
		return wire.Job{}, webhook.NotFound("endpoint", in.EndpointID)
	}
	if kind == wire.ReplayJob { // nobody means all that ever succeeded, unless they say so
		f.Status = cmp.Or(f.Status, wire.DeadLetter)
	}
	return s.startJob(ctx, kind, f, in.DryRun, start)
}

// BulkAsCounted starts a job for every tenant's deliveries that had a status at a time. Without a time, that is now.
func (s *Service) BulkAsCounted(ctx context.Context, kind wire.JobKind, status wire.Status, at time.Time) (wire.Job, error) {
	return s.startJob(ctx, kind, store.DeliveryFilter{Tenant: webhook.AllTenants, Status: status, FailedBy: at}, false, AtOnce)
}

// Recover makes a job that sends an endpoint its waiting retries and its unresolved dead letters.
func (s *Service) Recover(ctx context.Context, tenant, id string, in wire.Recovery, start Start) (wire.Job, error) {
	_, endpoint, err := s.find(ctx, tenant, id)
	if err != nil {
		return wire.Job{}, err
	}
	job, err := s.startJob(ctx, wire.RecoverJob, store.DeliveryFilter{Tenant: tenant, Endpoints: []webhook.ID{endpoint.Key}, FailedSince: in.Since.Std()}, in.DryRun, start)
	// An open circuit may hold back deliveries that have had no attempt. A job with rows probes it once those are first in line.
	if err == nil && !in.DryRun && job.Count == 0 {
		s.notify(protocol.Notification{Wakes: []protocol.Wake{{Endpoint: endpoint.Key, DueAt: time.Now().UnixMilli(), Probe: true}}})
	}
	return job, err
}

// Backfill makes a job that delivers the past events that an endpoint wants and never got.
func (s *Service) Backfill(ctx context.Context, tenant, id string, in wire.Backfill, start Start) (wire.Job, error) {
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
	job := store.NewJob(wire.BackfillJob, f)
	missed, err := s.db.Jobs.CountMissed(ctx, job.Filter)
	if err != nil {
		return wire.Job{}, err
	}
	for eventType, count := range missed {
		if webhook.NewMatcher(&webhook.Event{Type: eventType}).Subscribed(endpoint) {
			job.Total += count
		}
	}
	return s.createJob(ctx, job, in.DryRun, start)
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
	if job.Kind == wire.EraseTenantJob && job.Status == wire.JobRunning {
		return wire.Job{}, webhook.Conflict("", "erasing a tenant cannot be stopped half way")
	}
	if err := s.db.Jobs.StopJob(ctx, job.ID); err != nil {
		return wire.Job{}, err
	}
	return s.Job(ctx, tenant, id)
}

// ConfirmJob starts a job that waits for that. It is safe to repeat.
func (s *Service) ConfirmJob(ctx context.Context, caller Caller, tenant, id string) (wire.Job, error) {
	job, err := s.db.Jobs.Job(ctx, tenant, id)
	if err == nil && job.IsOfEvents() {
		err = checkRecaller(caller)
	}
	if err == nil {
		err = s.db.Jobs.ConfirmJob(ctx, job.ID)
	}
	if err != nil {
		return wire.Job{}, err
	}
	return s.Job(ctx, tenant, id)
}
