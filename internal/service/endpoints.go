package service

import (
	"context"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/egress"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	cancelStep = 1000
	// After this long, a DELETE answers and the leader cancels the rest of a large backlog.
	cancelPatience = 2 * time.Second
)

// CreateEndpoint returns the new endpoint with its secret.
func (s *Service) CreateEndpoint(ctx context.Context, caller Caller, tenant string, patch webhook.EndpointPatch) (wire.Endpoint, error) {
	endpoint, err := webhook.NewEndpoint(tenant, patch, s.settings.CheckURL)
	if err == nil && caller.IsPortal() {
		err = webhook.CheckSecretsStay(wire.EndpointSettings{}, endpoint.Settings)
	}
	if err != nil {
		return wire.Endpoint{}, err
	}
	if err := s.db.Config.CreateEndpoint(ctx, endpoint); err != nil {
		return wire.Endpoint{}, err
	}
	view := endpoint.View(time.Now())
	view.Secret = endpoint.ForReceiver().Secret
	return view, nil
}

func (s *Service) find(ctx context.Context, tenantID, id string) (*store.Tenant, *webhook.Endpoint, error) {
	tenant, err := s.db.Config.Tenant(ctx, tenantID)
	if err != nil {
		return nil, nil, err
	}
	i := slices.IndexFunc(tenant.Endpoints, func(e *webhook.Endpoint) bool { return e.ID == id })
	if i < 0 {
		return nil, nil, webhook.NotFound("endpoint", id)
	}
	return tenant, tenant.Endpoints[i], nil
}

// endpointViewer reads the figures of endpoints, and returns the function that shows each with its own.
func (s *Service) endpointViewer(ctx context.Context, backlogCap int, endpoints ...*webhook.Endpoint) (func(*webhook.Endpoint) wire.Endpoint, error) {
	keys := make([]webhook.ID, len(endpoints))
	for i, endpoint := range endpoints {
		keys[i] = endpoint.Key
	}
	figures, err := s.db.RunQueue.EndpointFigures(ctx, keys, backlogCap)
	return func(e *webhook.Endpoint) wire.Endpoint {
		view, f := e.View(time.Now()), figures[e.Key]
		view.Backlog, view.SuccessRate = f.Backlog, f.SuccessRate()
		view.LastSuccessAt, view.FailingSince = wire.Time(f.LastSuccessAt), wire.Time(f.FailingSince)
		view.FilterErrors, view.LastFilterError = f.FilterErrors, webhook.OrNil(f.LastFilterError)
		return view
	}, err
}

// Endpoints lists a tenant's endpoints.
func (s *Service) Endpoints(ctx context.Context, tenant string, q wire.PageQuery) (wire.Page[wire.Endpoint], error) {
	return s.endpoints(ctx, tenant, q, store.NoCap)
}

func (s *Service) endpoints(ctx context.Context, tenantID string, q wire.PageQuery, backlogCap int) (page wire.Page[wire.Endpoint], err error) {
	before, limit, err := pageBounds(q)
	if err != nil {
		return page, err
	}
	tenant, err := s.db.Config.Tenant(ctx, tenantID)
	if err != nil {
		return page, err
	}
	endpoints := slices.DeleteFunc(slices.Clone(tenant.Endpoints), func(e *webhook.Endpoint) bool { return e.Key.Compare(before) >= 0 })
	slices.Reverse(endpoints)
	endpoints, more := cut(endpoints, limit)
	view, err := s.endpointViewer(ctx, backlogCap, endpoints...)
	return pageOf(endpoints, more, view, func(e *webhook.Endpoint) string { return e.Key.String() }), err
}

// Endpoint returns one endpoint.
func (s *Service) Endpoint(ctx context.Context, tenant, id string) (wire.Endpoint, error) {
	return s.endpoint(ctx, tenant, id, store.NoCap)
}

func (s *Service) endpoint(ctx context.Context, tenant, id string, backlogCap int) (wire.Endpoint, error) {
	_, endpoint, err := s.find(ctx, tenant, id)
	if err != nil {
		return wire.Endpoint{}, err
	}
	view, err := s.endpointViewer(ctx, backlogCap, endpoint)
	return view(endpoint), err
}

func (s *Service) edit(ctx context.Context, tenant, id string, change func(*webhook.Endpoint) error) (*webhook.Endpoint, error) {
	endpoint, err := s.db.Config.EditEndpoint(ctx, tenant, id, false, change)
	if err == nil {
		s.notify(protocol.Edited(endpoint))
	}
	return endpoint, err
}

func (s *Service) editAndView(ctx context.Context, tenant, id string, change func(*webhook.Endpoint) error) (wire.Endpoint, error) {
	endpoint, err := s.edit(ctx, tenant, id, change)
	if err != nil {
		return wire.Endpoint{}, err
	}
	view, err := s.endpointViewer(ctx, store.NoCap, endpoint)
	return view(endpoint), err
}

// EditEndpoint changes the fields that patch names. If its signing becomes hmac, the answer has the secret, if that is new.
func (s *Service) EditEndpoint(ctx context.Context, caller Caller, tenant, id string, patch webhook.EndpointPatch) (wire.Endpoint, error) {
	var newSecret string
	view, err := s.editAndView(ctx, tenant, id, func(e *webhook.Endpoint) error {
		before, previousSecret := e.Settings, e.PreviousSecret
		if err := e.Edit(patch, s.settings.CheckURL); err != nil {
			return err
		}
		if before.Signing == wire.SigningEd25519 && e.Secret != previousSecret {
			newSecret = e.ForReceiver().Secret
		}
		if caller.IsPortal() {
			return webhook.CheckSecretsStay(before, e.Settings)
		}
		return nil
	})
	view.Secret = newSecret
	return view, err
}

// ToggleEndpoint flips isActive.
func (s *Service) ToggleEndpoint(ctx context.Context, tenant, id string) (wire.Endpoint, error) {
	return s.editAndView(ctx, tenant, id, func(e *webhook.Endpoint) error {
		e.SetActive(!e.Active(), "")
		return nil
	})
}

// RotateSecret gives an endpoint a new signing secret.
func (s *Service) RotateSecret(ctx context.Context, tenant, id string, in wire.Rotation) (wire.RotatedSecret, error) {
	endpoint, err := s.edit(ctx, tenant, id, func(e *webhook.Endpoint) error { return e.Rotate(in, time.Now()) })
	if err != nil {
		return wire.RotatedSecret{}, err
	}
	return endpoint.ForReceiver(), nil
}

// EndOverlap stops an endpoint's previous secret from signing.
func (s *Service) EndOverlap(ctx context.Context, tenant, id string) error {
	_, err := s.edit(ctx, tenant, id, func(e *webhook.Endpoint) error {
		e.EndOverlap()
		return nil
	})
	return err
}

// DeleteEndpoint deletes an endpoint and cancels its unfinished deliveries.
func (s *Service) DeleteEndpoint(ctx context.Context, tenant, id string) error {
	endpoint, err := s.edit(ctx, tenant, id, func(e *webhook.Endpoint) error {
		e.Deleted = true
		return nil
	})
	s.keys.Purge() // its poll keys went with it
	for more, started := true, time.Now(); err == nil && more && time.Since(started) < cancelPatience; {
		more, err = CancelSome(ctx, s.db, s.notify, endpoint.Key)
	}
	return err
}

// CancelSome cancels a step's worth of a deleted endpoint's deliveries, and reports whether there may be more.
func CancelSome(ctx context.Context, db *store.Store, notify func(protocol.Notification), endpoint webhook.ID) (more bool, err error) {
	rows, err := db.RunQueue.Unfinished(ctx, endpoint, cancelStep)
	if err != nil || len(rows) == 0 {
		return false, err
	}
	notification, _, err := db.RunQueue.End(ctx, rows, store.Ending{Status: wire.Cancelled})
	notify(notification)
	return true, err
}

// DryRun shows what an endpoint would do with an event. Nothing is sent or stored.
func (s *Service) DryRun(ctx context.Context, tenantID, id string, in wire.NewEvent) (run wire.DryRun, err error) {
	tenant, endpoint, err := s.find(ctx, tenantID, id)
	if err != nil {
		return run, err
	}
	event, err := webhook.NewEvent(tenantID, in)
	if err != nil {
		return run, err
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
