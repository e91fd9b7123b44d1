package console

import (
	"net/http"

	"github.com/recapito-dev/recapito/wire"
)

// jobWords says what a kind of job does, to someone who must confirm it.
type jobWords struct{ Verb, One, Many, Effect string }

var jobKinds = map[wire.JobKind]jobWords{
	wire.RetryJob:       {"Retry", "delivery", "deliveries", "Each gets an attempt now, with the same ids. That includes any that is scheduled for later."},
	wire.RunJob:         {"Run", "dead letter", "dead letters", "Each gets an attempt now."},
	wire.ReplayJob:      {"Replay", "delivery", "deliveries", "Each is sent again with new ids, so a receiver cannot tell that it is a repeat."},
	wire.CancelJob:      {"Cancel", "delivery", "deliveries", "They get no more attempts. One that is in flight may still succeed."},
	wire.DismissJob:     {"Dismiss", "dead letter", "dead letters", "They leave the dead letter and stay in the log. Nothing is sent."},
	wire.RecoverJob:     {"Recover", "delivery", "deliveries", "Waiting retries and dead letters are queued again, oldest first, with the same ids. Under the fire profile, dead letters go as replays."},
	wire.BackfillJob:    {"Backfill", "event", "events", "Each is delivered under its own id, unless the endpoint's filter passes it by."},
	wire.RecallJob:      {"Recall", "event", "events", "Their unfinished deliveries are cancelled, and they are never sent again. This cannot be undone."},
	wire.EraseEventsJob: {"Erase", "event", "events", "They are recalled, and their data, labels and responses are erased. This cannot be undone."},
	wire.EraseTenantJob: {"Erase", "delivery", "deliveries", "All that the tenant has is removed."},
}

type jobPage struct {
	wire.Job
	jobWords
	EndpointIsOff bool
}

// IsOfEvents reports whether the job changes events, and not deliveries.
func (p jobPage) IsOfEvents() bool { return p.Kind == wire.RecallJob || p.Kind == wire.EraseEventsJob }

// Things names what the job counts.
func (p jobPage) Things() string {
	if p.Count == 1 {
		return p.One
	}
	return p.Many
}

// followJob puts the selection in the job's address for its page to show, since a stored job keeps no labels.
func (v *visit) followJob(job wire.Job, err error) error {
	return v.redirectUnless(err, v.WithFilters("/jobs/"+job.ID))
}

func (c *console) job(v *visit) error {
	job, err := c.service.Job(v.ctx(), v.Tenant, v.id())
	if err != nil {
		return err
	}
	page := jobPage{Job: job, jobWords: jobKinds[job.Kind]}
	if id := v.Field("endpointId"); id != "" && job.Kind != wire.CancelJob && job.Kind != wire.DismissJob {
		endpoint, err := c.service.Endpoint(v.ctx(), v.Tenant, id)
		page.EndpointIsOff = err == nil && endpoint.State == wire.Off
	}
	return v.render(http.StatusOK, "job", page.Verb, page)
}

func (c *console) confirmJob(v *visit) error {
	return v.followJob(c.service.ConfirmJob(v.ctx(), v.Caller, v.Tenant, v.id()))
}

func (c *console) stopJob(v *visit) error {
	return v.followJob(c.service.StopJob(v.ctx(), v.Tenant, v.id()))
}
