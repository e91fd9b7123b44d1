package wire

// Selection chooses deliveries for a bulk call, with the filters of the log.
type Selection struct {
	Status     Status    `json:"status,omitzero" doc:"Without it, a replay takes only dead letters."`
	Event      string    `json:"event,omitzero" doc:"The event's type."`
	EndpointID string    `json:"endpointId,omitzero"`
	EventID    string    `json:"eventId,omitzero"`
	ErrorCode  ErrorCode `json:"errorCode,omitzero" doc:"Of the last attempt."`
	Labels     []string  `json:"label,omitzero" doc:"Each is name:value, and all must match."`
	Since      Time      `json:"since,omitzero" doc:"Created at or after this."`
	Until      Time      `json:"until,omitzero" doc:"Created at or before this."`
	Unresolved bool      `json:"unresolved,omitzero" doc:"Only the dead letters that still need someone."`
	DryRun     bool      `json:"dryRun,omitzero" doc:"Only count them."`
}

// EventSelection chooses events for a bulk call. It needs at least one filter.
type EventSelection struct {
	Type   string   `json:"type,omitzero"`
	Labels []string `json:"label,omitzero" doc:"Each is name:value, and all must match."`
	Since  Time     `json:"since,omitzero" doc:"Published at or after this."`
	Until  Time     `json:"until,omitzero" doc:"Published at or before this."`
	DryRun bool     `json:"dryRun,omitzero" doc:"Only count them."`
}

// Recovery chooses what an endpoint is sent again after an outage.
type Recovery struct {
	Since  Time `json:"since,omitzero" doc:"Only deliveries that last failed at or after this, such as a notice's failingSince."`
	DryRun bool `json:"dryRun,omitzero" doc:"Only count them."`
}

// Backfill chooses the past events to offer to an endpoint.
type Backfill struct {
	Since  Time `json:"since"`
	Until  Time `json:"until,omitzero" doc:"By default, now."`
	DryRun bool `json:"dryRun,omitzero" doc:"Only count them, before the endpoint's filter is applied."`
}

// JobStatus is where a job stands.
type JobStatus string

// A job runs until it is completed or stopped. Only the console makes one that waits to be confirmed.
const (
	JobUnconfirmed JobStatus = "unconfirmed"
	JobRunning     JobStatus = "running"
	JobCompleted   JobStatus = "completed"
	JobStopped     JobStatus = "cancelled"
)

// JobKind is what a job does.
type JobKind string

// The kinds of job.
const (
	RetryJob   JobKind = "retry"
	ReplayJob  JobKind = "replay"
	CancelJob  JobKind = "cancel"
	DismissJob JobKind = "dismiss"
	RecoverJob JobKind = "recover"
	// RunJob is asynqmon's Run All: a retry, or a replay where the profile allows no retry.
	RunJob         JobKind = "run"
	BackfillJob    JobKind = "backfill"
	RecallJob      JobKind = "recall"
	EraseEventsJob JobKind = "erase_events"
	EraseTenantJob JobKind = "erase"
)

// Job is bulk work that goes on in the background.
type Job struct {
	ID        string    `json:"id"`
	Kind      JobKind   `json:"kind" doc:"erase is that of a tenant."`
	Status    JobStatus `json:"status" doc:"unconfirmed is only for jobs made in the console."`
	Count     int       `json:"count" doc:"Rows to work on. Exact once the job is completed."`
	Done      int       `json:"done" doc:"Rows worked on so far."`
	CreatedAt Time      `json:"createdAt"`
}
