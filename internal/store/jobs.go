package store

import (
	"context"
	"encoding/json/v2"
	"log/slog"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// JobPrefix starts the id of every job.
const JobPrefix = "job_"

// Job is bulk work, done in steps that each commit with their progress.
type Job struct {
	ID     webhook.ID
	Kind   wire.JobKind
	Status wire.JobStatus
	// Filter is what it works on. For a job that walks a range, its After is the last row done.
	Filter DeliveryFilter
	// Listed says that the rows which matched are in its parts. A backfill and a tenant's erasure walk a range instead.
	Listed bool
	// ConfirmedAt is zero unless it waited for that.
	ConfirmedAt time.Time
	Total, Done int
}

// NewJob returns a running job. It works on what exists now, and so never on the rows that it makes.
func NewJob(kind wire.JobKind, filter DeliveryFilter) *Job {
	job := &Job{ID: webhook.NewID(), Kind: kind, Status: wire.JobRunning, Filter: filter}
	if end := webhook.FirstIDAt(job.ID.Time().Add(time.Millisecond)); filter.Before.IsZero() || end.Compare(filter.Before) < 0 {
		job.Filter.Before = end
	}
	return job
}

// IsOfEvents reports whether j's items are events, and not deliveries.
func (j *Job) IsOfEvents() bool { return j.Kind == wire.RecallJob || j.Kind == wire.EraseEventsJob }

// NeedsListing reports whether j has parts that are yet to be stored.
func (j *Job) NeedsListing() bool {
	return !j.Listed && j.Kind != wire.BackfillJob && j.Kind != wire.EraseTenantJob
}

// stopsDeliveries reports whether j is in a race with the workers.
func (j *Job) stopsDeliveries() bool { return j.Kind == wire.CancelJob || j.IsOfEvents() }

// View is j as the API shows it.
func (j *Job) View() wire.Job {
	return wire.Job{ID: j.ID.Prefixed(JobPrefix), Kind: j.Kind, Status: j.Status, Count: j.Total, Done: j.Done, CreatedAt: wire.Time(j.ID.Time())}
}

// Step is the progress that one commit adds to a job.
type Step struct {
	Job     *Job
	Reached webhook.ID
	// Passed counts rows that were in the job's total and turned out to need nothing.
	Passed int
	Last   bool
}

func insertJob(job *Job) (db.Statement, error) {
	filter := job.Filter
	filter.Labels = nil // its rows are listed by now, and a label would outlast its own erasure here
	params, err := json.Marshal(filter)
	return db.Query("INSERT INTO jobs (id, tenant, kind, status, params, reached, total, done, listed) VALUES ($1, $2, $3, $4, $5, $6, $7, 0, $8)",
		job.ID, job.Filter.Tenant, string(job.Kind), string(job.Status), params, orFirst(job.Filter.After), job.Total, job.Listed), err
}

// CreateJob stores a new job.
func (s *Jobs) CreateJob(ctx context.Context, job *Job) error {
	insert, err := insertJob(job)
	if err != nil {
		return err
	}
	return s.db.Write(ctx, "create a job", insert)
}

const selectJobs = "SELECT id, kind, status, params, reached, total, done, listed, confirmed_at FROM jobs"

func jobsInto(s db.Statement, jobs *[]*Job) db.Statement {
	return s.Each(func(scan db.Scanner) error {
		job := new(Job)
		var params []byte
		var reached webhook.ID
		if err := scan(&job.ID, &job.Kind, &job.Status, &params, &reached, &job.Total, &job.Done, &job.Listed, &job.ConfirmedAt); err != nil {
			return err
		}
		if err := json.Unmarshal(params, &job.Filter); err != nil {
			slog.Error("a stored job cannot be read, and is passed by", "job", job.ID.Prefixed(JobPrefix), "error", err)
			return nil
		}
		job.Filter.After = reached
		*jobs = append(*jobs, job)
		return nil
	})
}

// Job returns one of a tenant's jobs.
func (s *Jobs) Job(ctx context.Context, tenant, id string) (*Job, error) {
	var jobs []*Job
	if err := s.db.Read(ctx, "load a job", jobsInto(db.Query(selectJobs+" WHERE id = $1", webhook.ParsePrefixedID(JobPrefix, id)), &jobs)); err != nil {
		return nil, err
	}
	if len(jobs) == 0 || tenant != webhook.AllTenants && jobs[0].Filter.Tenant != tenant {
		return nil, webhook.NotFound("job", id)
	}
	return jobs[0], nil
}

// RunningJobs returns one running job of each tenant, so that no tenant's jobs hold up another's.
// That is its oldest, but those that stop deliveries go before the rest.
func (s *Jobs) RunningJobs(ctx context.Context) (jobs []*Job, err error) {
	err = s.db.Read(ctx, "list the running jobs", jobsInto(db.Query(selectJobs+" WHERE status = 'running' ORDER BY id"), &jobs))
	next := map[string]*Job{}
	for _, job := range jobs {
		if older := next[job.Filter.Tenant]; older == nil || job.stopsDeliveries() && !older.stopsDeliveries() {
			next[job.Filter.Tenant] = job
		}
	}
	return slices.DeleteFunc(jobs, func(job *Job) bool { return next[job.Filter.Tenant] != job }), err
}

// ConfirmJob starts a job if it waits to be confirmed.
func (s *Jobs) ConfirmJob(ctx context.Context, id webhook.ID) error {
	return s.db.Write(ctx, "confirm a job", db.Query("UPDATE jobs SET status = 'running', confirmed_at = $2 WHERE id = $1 AND status = 'unconfirmed'", id, time.Now()))
}

// StopJob stops a job if it has not ended. What it has done stays done.
func (s *Jobs) StopJob(ctx context.Context, id webhook.ID) error {
	return s.db.Write(ctx, "stop a job", db.Query("UPDATE jobs SET status = $2 WHERE id = $1 AND status IN ('running', 'unconfirmed')", id, string(wire.JobStopped)))
}

// inStep commits work together with the job's progress, unless the job has been stopped or moved on meanwhile.
// Work may change the rest of step.
func (s *Jobs) inStep(ctx context.Context, step *Step, work func(db.Runner) (done int, err error)) error {
	return s.db.Transact(ctx, "commit a job's step", func(run db.Runner) error {
		var current webhook.ID
		if err := run(ctx, db.Lock(db.HistoryLock),
			db.Query("UPDATE jobs SET reached = $3 WHERE id = $1 AND reached = $2 AND status = 'running' RETURNING id",
				step.Job.ID, step.Job.Filter.After, step.Reached).Into(&current)); err != nil || current.IsZero() {
			return err
		}
		done, err := work(run)
		if err != nil {
			return err
		}
		done += step.Job.Done
		status, total := wire.JobRunning, max(done, step.Job.Total-step.Passed)
		if step.Last {
			status, total = wire.JobCompleted, done
		}
		return run(ctx, db.Query("UPDATE jobs SET status = $2, total = $3, done = $4 WHERE id = $1", step.Job.ID, string(status), total, done))
	})
}
