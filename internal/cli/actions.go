package cli

import (
	"context"
	"fmt"
	"reflect"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/wire"
)

// oneOrAll is the arguments of a command that acts on one thing, or as a job on all that match its filters.
type oneOrAll struct {
	ID     string `arg:"" optional:"" help:"Its id."`
	All    bool   `help:"Each that matches the filters and allows it."`
	DryRun bool   `help:"With --all, only count them."`
}

func (o oneOrAll) check(filter any) error {
	if o.DryRun && !o.All {
		return UsageError("--dry-run needs --all")
	}
	if o.All == (o.ID != "") || !o.All && !reflect.ValueOf(filter).IsZero() {
		return UsageError("give either an id alone, or --all with any filters")
	}
	return nil
}

type deliveryAction struct {
	oneOrAll
	logFilter
}

// resend is an action that sends a delivery again.
type resend struct {
	deliveryAction
	Again bool `help:"Send it even if it has been replayed."`
}

type (
	retry   struct{ resend }
	replay  struct{ resend }
	cancel  struct{ deliveryAction }
	dismiss struct{ deliveryAction }
)

// unlessReplayed wraps the call for one delivery.
func (c *resend) unlessReplayed(s *Session, send oneCall) oneCall {
	return func(ctx context.Context, id string) (wire.Delivery, error) {
		if !c.Again {
			if d, err := s.api.Delivery(ctx, id); err == nil && d.ReplayedAs != nil { // any other error is the call's to report
				return d, fmt.Errorf("it has already been replayed, as %s; add --again to send it once more", *d.ReplayedAs)
			}
		}
		return send(ctx, id)
	}
}

type oneCall func(ctx context.Context, id string) (wire.Delivery, error)

func (c *retry) Run(s *Session) error {
	return c.run(s, c.unlessReplayed(s, s.api.Retry), s.api.RetryAll, "retried")
}

func (c *replay) Run(s *Session) error {
	return c.run(s, c.unlessReplayed(s, s.api.Replay), s.api.ReplayAll, "replayed")
}

func (c *cancel) Run(s *Session) error { return c.run(s, s.api.Cancel, s.api.CancelAll, "cancelled") }
func (c *dismiss) Run(s *Session) error {
	return c.run(s, s.api.Dismiss, s.api.DismissAll, "dismissed")
}

func (c *deliveryAction) run(s *Session, one oneCall, all func(context.Context, wire.Selection) (wire.Job, error), done string) error {
	if err := c.check(c.logFilter); err != nil {
		return err
	}
	if !c.All {
		delivery, err := one(s.ctx, c.ID)
		return show(s, delivery, err, describeDelivery)
	}
	selection := c.query().Selection()
	selection.DryRun = c.DryRun
	job, err := all(s.ctx, selection)
	return followJob(s, job, err, jobSummary("Deliveries", done, c.DryRun))
}

func jobSummary(things, done string, dryRun bool) string {
	if dryRun {
		return things + " that would be " + done + ": %d"
	}
	return things + " " + done + ": %d"
}

// followJob shows a job's progress until it ends. The summary takes its count.
func followJob(s *Session, job wire.Job, err error, summary string) error {
	bar := progressBar(int64(max(job.Count, 1)))
	for id := job.ID; err == nil && job.Status == wire.JobRunning; job, err = s.api.Job(s.ctx, id) {
		_ = bar.Set(job.Done)
		if !loop.Sleep(s.ctx, pollPause/2) {
			return fmt.Errorf("the job goes on; stop it with DELETE /webhooks/jobs/%s", id)
		}
	}
	_ = bar.Clear()
	if job.Status == wire.JobStopped {
		return fmt.Errorf("the job was stopped after %d of %d", job.Done, job.Count)
	}
	return show(s, job, err, func(job wire.Job) [][]string {
		if job.Kind == wire.RetryJob && job.Count == 0 {
			summary += ". A dead letter under the fire profile can only be replayed."
		}
		return [][]string{{fmt.Sprintf(summary, job.Count)}}
	})
}
