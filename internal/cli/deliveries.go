package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	maxPage   = 200
	pollPause = 500 * time.Millisecond
)

// Deliveries reads and mends the delivery log.
type Deliveries struct {
	List    listDeliveries `cmd:"" default:"withargs" help:"List deliveries, newest first."`
	Show    showDelivery   `cmd:"" help:"Show a delivery with its attempts."`
	Tail    tailDeliveries `cmd:"" help:"Print new deliveries, and each change to them, until interrupted."`
	Retry   retry          `cmd:"" help:"Make one attempt now, with the same ids."`
	Replay  replay         `cmd:"" help:"Send a finished one again, with new ids. --all takes dead letters, unless it has a --status."`
	Cancel  cancel         `cmd:"" help:"Cancel an unfinished delivery."`
	Dismiss dismiss        `cmd:"" help:"Mark a dead letter as needing nobody."`
	Connection
}

// Help gives kong the examples.
func (*Deliveries) Help() string {
	return `Examples:

	recapito deliveries list --status dead_letter --since 2h
	recapito deliveries tail --label store=north
	recapito deliveries replay --all --endpoint ENDPOINT
	recapito deliveries cancel --all --event order.paid --since 10m --dry-run`
}

type deliveryArgument struct {
	ID string `arg:"" help:"The delivery's id."`
}

type logFilter struct {
	Status     string `help:"pending, retrying, succeeded, dead_letter or cancelled."`
	Endpoint   string `placeholder:"ID" help:"Only this endpoint's."`
	Event      string `placeholder:"TYPE" help:"Only this type of event."`
	EventID    string `placeholder:"ID" help:"Only this event's."`
	ErrorCode  string `placeholder:"CODE" help:"Only those whose last attempt failed so, such as TIMEOUT."`
	Unresolved bool   `help:"Only the dead letters that still need someone."`
	commonFilter
}

// commonFilter is the filters that events and deliveries share.
type commonFilter struct {
	Label []string `sep:"none" placeholder:"NAME=VALUE" help:"Only with this label."`
	Since Moment   `placeholder:"TIME" help:"Created at or after this: a time, or how long ago."`
	Until Moment   `placeholder:"TIME" help:"Created at or before this."`
}

func (f commonFilter) labels() (labels []string) {
	for _, label := range f.Label {
		// send takes name=value, and the API name:value.
		if i := strings.IndexAny(label, "=:"); i >= 0 {
			label = label[:i] + ":" + label[i+1:]
		}
		labels = append(labels, label)
	}
	return labels
}

func (f logFilter) query() wire.DeliveryQuery {
	return wire.DeliveryQuery{
		Limit: maxPage, Status: wire.Status(f.Status), Event: f.Event, EndpointID: f.Endpoint, EventID: f.EventID,
		ErrorCode: wire.ErrorCode(f.ErrorCode), Labels: f.labels(), Since: wire.Time(f.Since), Until: wire.Time(f.Until), Unresolved: f.Unresolved,
	}
}

type (
	showDelivery   struct{ deliveryArgument }
	listDeliveries struct {
		logFilter
		rowLimit
	}
)

type rowLimit struct {
	Limit uint `short:"n" default:"20" help:"How many; 0 is all."`
}

func (l rowLimit) page() wire.PageQuery {
	return wire.PageQuery{Limit: int(min(cmp.Or(l.Limit, maxPage), maxPage))}
}

var deliveryHeader = []string{"ID", "CREATED", "TENANT", "EVENT", "ENDPOINT", "STATUS", "ATTEMPTS", "RESULT"}

func deliveryCells(d wire.Delivery) []string {
	return []string{d.ID, localTime(d.CreatedAt), d.TenantID, d.Event, d.EndpointID, statusCell(d), strconv.Itoa(d.Attempt), resultCell(d.Result)}
}

func statusCell(d wire.Delivery) string {
	if d.WaitingFor != nil {
		return fmt.Sprintf("%s (%s)", d.Status, *d.WaitingFor)
	}
	if d.InFlight {
		return string(d.Status) + " (in flight)"
	}
	if d.Resolution != nil {
		return fmt.Sprintf("%s (%s)", d.Status, *d.Resolution)
	}
	if !d.ReplayedAt.IsZero() {
		return string(d.Status) + " (replayed)"
	}
	return string(d.Status)
}

func (c *listDeliveries) Run(s *Session) error {
	q := c.query()
	q.PageQuery = c.page()
	return list(s, s.api.Deliveries(s.ctx, q), int(c.Limit), "No deliveries match.", deliveryHeader, deliveryCells)
}

func (c *showDelivery) Run(s *Session) error {
	delivery, err := s.api.Delivery(s.ctx, c.ID)
	return show(s, delivery, err, describeDelivery)
}

func describeDelivery(d wire.Delivery) [][]string {
	rows := [][]string{
		{"ID", d.ID}, {"Event", d.Event + " " + d.EventID}, {"Endpoint", d.EndpointID}, {"Status", statusCell(d)},
		{"Created", localTime(d.CreatedAt)}, {"Next attempt", localTime(d.NextAttemptAt)}, {"Error", orDash(d.ErrorMessage)},
		{"Replay of", orDash(d.ReplayOf)}, {"Replayed as", orDash(d.ReplayedAs)},
		{"Labels", string(webhook.EncodeLabels(d.Labels))}, {"Payload", string(d.Payload)},
	}
	for _, a := range d.Attempts {
		answer := strings.TrimSpace(webhook.ValueOr(cmp.Or(a.ResponseBody, a.ErrorMessage), ""))
		rows = append(rows, []string{
			fmt.Sprintf("Attempt %d", a.Attempt),
			fmt.Sprintf("%s  %s  %d ms  %s  %.200s", localTime(a.StartedAt), resultCell(a.Result), a.DurationMs, a.URL, answer),
		})
	}
	return rows
}
