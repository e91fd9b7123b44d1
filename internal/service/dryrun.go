package service

import (
	"context"
	"strings"

	"github.com/recapito-dev/recapito/internal/egress"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// DryRun shows what an endpoint would do with an event. Nothing is sent or stored.
func (s *Service) DryRun(ctx context.Context, tenantID, id string, in wire.DryRunEvent) (run wire.DryRun, err error) {
	tenant, endpoint, err := s.find(ctx, tenantID, id)
	if err != nil {
		return run, err
	}
	event, err := s.eventToTry(ctx, tenantID, in)
	if err != nil {
		return run, err
	}
	if in.EventID == "" {
		if _, err := s.enforce(ctx, []*webhook.Event{event}); err != nil {
			return run, err
		}
	}
	matcher := webhook.NewMatcher(event)
	match, err := matcher.Match(ctx, endpoint)
	switch {
	case err != nil:
		return run, err
	case match.FilterError != "":
		return wire.DryRun{Reason: "the filter could not be evaluated: " + match.FilterError}, nil
	case !matcher.Subscribed(endpoint):
		return wire.DryRun{Reason: "none of the endpoint's events covers this type"}, nil
	case !match.Wanted:
		return wire.DryRun{Reason: "the filter gave false"}, nil
	}
	run.Matches = true
	if run.Request, err = egress.Preview(webhook.NewDelivery(event, endpoint), endpoint, tenant.Secrets); err != nil {
		run.Reason = "the attempt would fail: " + err.Error()
	} else if !endpoint.Active() {
		run.Reason = "the endpoint is off, so the event would pass it by"
	}
	return run, nil
}

func (s *Service) eventToTry(ctx context.Context, tenant string, in wire.DryRunEvent) (*webhook.Event, error) {
	id := strings.TrimSpace(in.EventID)
	switch {
	case id == "":
		return webhook.NewEvent(tenant, in.NewEvent)
	case in.Type != "" || in.Data != nil || in.Labels != nil:
		return nil, webhook.Invalid("eventId", "names a stored event, so leave out type, data and labels")
	}
	if err := webhook.CheckText("eventId", id, 255); err != nil {
		return nil, err
	}
	event, err := s.findEvent(ctx, tenant, id)
	if err == nil && event.IsErased() {
		err = webhook.Conflict("eventId", "the event has been erased, so there is nothing to try")
	}
	return event, err
}
