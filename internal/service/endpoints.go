package service

import (
	"context"
	"errors"
	"slices"
	"time"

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

// Patcher gives the patch for an endpoint's settings as they are set at that moment; for a new endpoint they are empty.
// It may return faults of its own beside the patch. Then the patch's are added to them, and nothing is stored.
type Patcher func(current wire.EndpointSettings) (webhook.EndpointPatch, error)

// Fixed is the Patcher of a patch that depends on nothing.
func Fixed(patch webhook.EndpointPatch) Patcher {
	return func(wire.EndpointSettings) (webhook.EndpointPatch, error) { return patch, nil }
}

// CreateEndpoint returns the new endpoint with its secret.
func (s *Service) CreateEndpoint(ctx context.Context, caller Caller, tenant string, patcher Patcher) (wire.Endpoint, error) {
	patch, patchErr := patcher(wire.EndpointSettings{})
	endpoint, err := webhook.NewEndpoint(tenant, s.settings.EndpointDefaults.Under(patch), s.settings.CheckURL)
	if err == nil && caller.IsPortal() {
		err = webhook.CheckSecretsStay(wire.EndpointSettings{}, endpoint.Settings)
	}
	err = errors.Join(patchErr, err)
	if err != nil {
		return wire.Endpoint{}, err
	}
	if err := s.db.Config.CreateEndpoint(ctx, endpoint, caller.author()); err != nil {
		return wire.Endpoint{}, err
	}
	view := endpoint.View(time.Now())
	view.Secret = endpoint.ForReceiver().Secret
	return s.withWarnings(ctx, view), nil
}

// EndpointDefaults returns what a new endpoint has unless it gives its own.
func (s *Service) EndpointDefaults() wire.EndpointSettings {
	return s.settings.EndpointDefaults.Settings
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

func (s *Service) edit(ctx context.Context, caller Caller, tenant, id string, change func(*webhook.Endpoint) error) (*webhook.Endpoint, error) {
	endpoint, err := s.db.Config.EditEndpoint(ctx, tenant, id, caller.author(), false, change)
	if err == nil {
		s.notify(protocol.Edited(endpoint))
	}
	return endpoint, err
}

func (s *Service) editAndView(ctx context.Context, caller Caller, tenant, id string, change func(*webhook.Endpoint) error) (wire.Endpoint, error) {
	endpoint, err := s.edit(ctx, caller, tenant, id, change)
	if err != nil {
		return wire.Endpoint{}, err
	}
	view, err := s.endpointViewer(ctx, store.NoCap, endpoint)
	return s.withWarnings(ctx, view(endpoint)), err
}

// EndpointAsSet returns an endpoint's settings without their defaults, and when they were last saved.
func (s *Service) EndpointAsSet(ctx context.Context, tenant, id string) (wire.EndpointSettings, time.Time, error) {
	_, endpoint, err := s.find(ctx, tenant, id)
	if err != nil {
		return wire.EndpointSettings{}, time.Time{}, err
	}
	return endpoint.AsSet(), endpoint.UpdatedAt, nil
}

// EditEndpoint changes the fields that patch names. If its signing becomes hmac, the answer has the secret, if that is new.
func (s *Service) EditEndpoint(ctx context.Context, caller Caller, tenant, id string, patcher Patcher) (wire.Endpoint, error) {
	var newSecret string
	view, err := s.editAndView(ctx, caller, tenant, id, func(e *webhook.Endpoint) error {
		before, previousSecret := e.Settings, e.PreviousSecret
		patch, err := patcher(e.AsSet())
		if err := errors.Join(err, e.Edit(patch, s.settings.CheckURL)); err != nil {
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
func (s *Service) ToggleEndpoint(ctx context.Context, caller Caller, tenant, id string) (wire.Endpoint, error) {
	return s.editAndView(ctx, caller, tenant, id, func(e *webhook.Endpoint) error {
		e.SetActive(!e.Active(), "")
		return nil
	})
}

// RotateSecret gives an endpoint a new signing secret.
func (s *Service) RotateSecret(ctx context.Context, caller Caller, tenant, id string, in wire.Rotation) (wire.RotatedSecret, error) {
	endpoint, err := s.edit(ctx, caller, tenant, id, func(e *webhook.Endpoint) error { return e.Rotate(in, time.Now()) })
	if err != nil {
		return wire.RotatedSecret{}, err
	}
	return endpoint.ForReceiver(), nil
}

// EndOverlap stops an endpoint's previous secret from signing.
func (s *Service) EndOverlap(ctx context.Context, caller Caller, tenant, id string) error {
	_, err := s.edit(ctx, caller, tenant, id, func(e *webhook.Endpoint) error {
		e.EndOverlap()
		return nil
	})
	return err
}

// DeleteEndpoint deletes an endpoint and cancels its unfinished deliveries.
func (s *Service) DeleteEndpoint(ctx context.Context, caller Caller, tenant, id string) error {
	endpoint, err := s.edit(ctx, caller, tenant, id, func(e *webhook.Endpoint) error {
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
