package wire

import "encoding/json"

// Status is where a delivery stands.
type Status string

// A delivery is unfinished while it is Pending or Retrying.
const (
	Pending    Status = "pending"
	Retrying   Status = "retrying"
	Succeeded  Status = "succeeded"
	DeadLetter Status = "dead_letter"
	Cancelled  Status = "cancelled"
)

// Statuses lists every Status.
var Statuses = []Status{Pending, Retrying, Succeeded, DeadLetter, Cancelled}

// Unfinished reports whether more attempts will follow by themselves.
func (s Status) Unfinished() bool { return s == Pending || s == Retrying }

// ErrorCode is the kind of an attempt's failure.
type ErrorCode string

// The kinds of failure.
const (
	HTTPStatus ErrorCode = "HTTP_STATUS"
	Timeout    ErrorCode = "TIMEOUT"
	DNS        ErrorCode = "DNS"
	Network    ErrorCode = "NETWORK"
	TLS        ErrorCode = "TLS"
	AuthFailed ErrorCode = "AUTH_FAILED"
	BlockedURL ErrorCode = "BLOCKED_URL"
	Expired    ErrorCode = "EXPIRED"
	Internal   ErrorCode = "INTERNAL"
)

// ErrorCodes lists every ErrorCode.
var ErrorCodes = []ErrorCode{HTTPStatus, Timeout, DNS, Network, TLS, AuthFailed, BlockedURL, Expired, Internal}

// Wait is the reason that a due delivery has not gone.
type Wait string

// The reasons to wait.
const (
	WaitConcurrency Wait = "concurrency"
	WaitRateLimit   Wait = "rate_limit"
	WaitOrdering    Wait = "ordering"
	WaitCircuit     Wait = "circuit"
	WaitEndpointOff Wait = "endpoint_off"
	WaitThrottled   Wait = "throttled"
	WaitPaused      Wait = "paused"
	WaitPoll        Wait = "poll"
)

// Resolution is why a dead letter or a cancelled delivery needs nobody's attention.
type Resolution string

// The resolutions.
const (
	Replayed  Resolution = "replayed"
	Dismissed Resolution = "dismissed"
	Recalled  Resolution = "recalled"
)

// Delivery is the record of one event's way to one endpoint.
type Delivery struct {
	ID              string            `json:"id" doc:"The same on every attempt."`
	TenantID        string            `json:"tenantId"`
	Event           string            `json:"event" doc:"The event's type."`
	EventID         string            `json:"eventId"`
	EndpointID      string            `json:"endpointId"`
	IsTest          bool              `json:"isTest"`
	EndpointDeleted bool              `json:"endpointDeleted"`
	Labels          map[string]string `json:"labels"`
	ReplayOf        *string           `json:"replayOf"`
	ReplayedAt      Time              `json:"replayedAt" nullable:"true"`
	ReplayedAs      *string           `json:"replayedAs" doc:"The id of its latest replay."`
	Resolution      *Resolution       `json:"resolution" doc:"Why it needs no attention."`
	Profile         string            `json:"profile" doc:"The endpoint's when the delivery was created."`
	Payload         json.RawMessage   `json:"payload" doc:"The body that is sent; null once its event is erased."`
	Status          Status            `json:"status"`
	WaitingFor      *Wait             `json:"waitingFor" doc:"Why a due delivery has not gone."`
	InFlight        bool              `json:"inFlight" doc:"An attempt is under way. After a cancel, it may still succeed."`
	Attempt         int               `json:"attempt" doc:"Attempts made so far."`
	Result
	CreatedAt     Time      `json:"createdAt"`
	DeliveredAt   Time      `json:"deliveredAt" nullable:"true" doc:"The time of the last attempt, successful or not."`
	NextAttemptAt Time      `json:"nextAttemptAt" nullable:"true"`
	Attempts      []Attempt `json:"attempts,omitzero" doc:"Oldest first. Only when one delivery is read."`
}

// Result is how an attempt ended.
type Result struct {
	StatusCode   *int       `json:"statusCode"`
	ResponseBody *string    `json:"responseBody" doc:"Cut to 4 KiB of valid text."`
	ResponseCut  bool       `json:"responseCut" doc:"The response was longer than responseBody."`
	Location     *string    `json:"location" doc:"Where a 3xx answer pointed."`
	ErrorCode    *ErrorCode `json:"errorCode"`
	ErrorMessage *string    `json:"errorMessage"`
}

// Attempt is one request to an endpoint.
type Attempt struct {
	Attempt    int    `json:"attempt"`
	URL        string `json:"url" doc:"With its {{secret.NAME}} not filled in. Empty for a poll."`
	StartedAt  Time   `json:"startedAt"`
	FinishedAt Time   `json:"finishedAt"`
	DurationMs int64  `json:"durationMs"`
	Result
}

// DeliveryQuery filters the delivery log.
type DeliveryQuery struct {
	PageQuery
	Status     Status    `query:"status" doc:"dead_letter lists the dead letter."`
	Event      string    `query:"event" doc:"The event's type."`
	EndpointID string    `query:"endpointId"`
	EventID    string    `query:"eventId"`
	ErrorCode  ErrorCode `query:"errorCode" doc:"Of the last attempt."`
	Labels     []string  `query:"label" doc:"name:value. Repeat it to require several."`
	Unresolved bool      `query:"unresolved" doc:"true lists only the dead letters that still need someone."`
	Since      Time      `query:"since" doc:"Created at or after this."`
	Until      Time      `query:"until" doc:"Created at or before this."`
}

// Selection chooses what q lists, for a bulk call.
func (q DeliveryQuery) Selection() Selection {
	return Selection{
		Status: q.Status, Event: q.Event, EndpointID: q.EndpointID, EventID: q.EventID, ErrorCode: q.ErrorCode, Labels: q.Labels,
		Since: q.Since, Until: q.Until, Unresolved: q.Unresolved,
	}
}
