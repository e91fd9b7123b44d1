package console

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// filterNames are the parameters that narrow a list.
var filterNames = []string{"status", "event", "type", "endpointId", "eventId", "errorCode", "label", "since", "until"}

// filterLabels names them for people.
var filterLabels = map[string]string{
	"status": "Status", "event": "Event type", "type": "Type", "endpointId": "Endpoint", "eventId": "Event", "errorCode": "Error",
	"label": "Label", "since": "From", "until": "To",
}

// shownFilter is a filter in force. It has a Time or a Text.
type shownFilter struct {
	Label, Text string
	Time        wire.Time
}

// Filters lists those of the address.
func (v *visit) Filters() (filters []shownFilter) {
	for _, name := range filterNames {
		for _, text := range v.Fields(name) {
			filter := shownFilter{Label: filterLabels[name], Text: text}
			if name == "since" || name == "until" {
				filter.Time, _ = v.moment(name)
			}
			filters = append(filters, filter)
		}
	}
	return filters
}

// Filtered reports whether the address narrows its list.
func (v *visit) Filtered() bool { return len(v.Filters()) > 0 }

// Fields returns each value of a parameter that may be repeated, but for the empty ones.
func (v *visit) Fields(name string) (values []string) {
	for _, value := range v.request.Form[name] {
		if value = strings.TrimSpace(value); value != "" {
			values = append(values, value)
		}
	}
	return values
}

// WithFilters is the address of a console path, with this page's filters and more pairs of name and value.
func (v *visit) WithFilters(path string, pairs ...string) string {
	query := url.Values{}
	for _, name := range filterNames {
		query[name] = v.Fields(name)
	}
	return v.link(path, query, pairs...)
}

var hasSeconds = regexp.MustCompile(`[Tt ]\d\d:\d\d:\d\d`)

// moment reads a datetime-local field. The script adds the browser's zone; without it, the form says that it is in UTC.
func (v *visit) moment(name string) (t wire.Time, err error) {
	if text := v.Field(name); text != "" && t.UnmarshalText([]byte(text)) != nil && t.UnmarshalText([]byte(text+"Z")) != nil {
		return t, webhook.Invalid(name, "is not a date and a time")
	}
	return t, nil
}

// period takes "to 11:18" for the end of that minute.
func (v *visit) period() (since, until wire.Time, err error) {
	since, sinceErr := v.moment("since")
	until, untilErr := v.moment("until")
	if !until.IsZero() && !hasSeconds.MatchString(v.Field("until")) {
		until = wire.Time(until.Std().Add(time.Minute - time.Millisecond))
	}
	return since, until, errors.Join(sinceErr, untilErr)
}

// Moment is the field for a time in the address or the posted form. Its value is in UTC.
func (v *visit) Moment(name, label string) *field {
	field := &field{Name: name, Label: label, Kind: momentKind}
	if t, _ := v.moment(name); !t.IsZero() { // one that cannot be read is reported by the page
		layout := "2006-01-02T15:04"
		if hasSeconds.MatchString(v.Field(name)) {
			layout += ":05.999"
		}
		field.Value = t.Std().UTC().Format(layout)
	}
	return field
}

func (v *visit) deliveryQuery() (q wire.DeliveryQuery, err error) {
	q = wire.DeliveryQuery{
		PageQuery: v.pageQuery(), Status: wire.Status(v.Field("status")), Event: v.Field("event"), EndpointID: v.Field("endpointId"),
		EventID: v.Field("eventId"), ErrorCode: wire.ErrorCode(v.Field("errorCode")), Labels: v.Fields("label"),
	}
	q.Since, q.Until, err = v.period()
	return q, err
}

func (v *visit) eventQuery() (q wire.EventQuery, err error) {
	q = wire.EventQuery{PageQuery: v.pageQuery(), Type: v.Field("type"), Labels: v.Fields("label")}
	q.Since, q.Until, err = v.period()
	return q, err
}

// listPage is a list, or in its place the fault of its filters.
type listPage[Row any] struct {
	wire.Page[Row]
	Problem string
	// Unresolved is counted for the dead letter alone.
	Unresolved int
}

func showList[Row any](v *visit, name, title string, page listPage[Row], err error) error {
	status := http.StatusOK
	if refusal, ok := errors.AsType[*webhook.Refusal](err); ok {
		status, page.Problem = refusal.Status, v.explain(refusal)
	} else if err != nil {
		return err
	}
	return v.render(status, name, title, page)
}

// findID opens whatever has the id that was pasted: a delivery, an event, or an endpoint's deliveries.
func (c *console) findID(v *visit, id string) error {
	id = strings.Trim(id, `"',`) // as it is copied out of JSON
	if err := webhook.CheckText("id", id, 255); err != nil {
		return err
	}
	if delivery, err := c.service.Delivery(v.ctx(), v.Tenant, id); !isRefusal(err) {
		return v.redirectUnless(err, v.Link("/deliveries/"+delivery.ID))
	}
	if _, err := c.service.TenantsOfEvent(v.ctx(), v.Tenant, id); !isRefusal(err) {
		return v.redirectUnless(err, v.Link("/events/"+id))
	}
	if isEndpoint, err := c.service.IsEndpoint(v.ctx(), v.Tenant, id); isEndpoint || err != nil {
		return v.redirectUnless(err, v.WithFilters("/deliveries", "endpointId", id))
	}
	if v.Caller.IsAdmin() && !v.AllTenants() {
		return v.redirect(v.Link(v.path(), "tenant", webhook.AllTenants, "id", id))
	}
	where := "This tenant has no"
	if v.AllTenants() {
		where = "No tenant has a"
	}
	return &webhook.Refusal{Status: http.StatusNotFound, Problem: fmt.Sprintf(
		"%s delivery, event or endpoint with the id %q. It is mistyped, was never published, or is older than the log.", where, id)}
}
