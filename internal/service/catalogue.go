package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	// cataloguePause is how long another process may enforce an old catalogue. A check at each publish would cost that a round trip.
	cataloguePause = 250 * time.Millisecond
	// Up to freeChecking bytes of data are checked without waiting for a turn.
	freeChecking = 64 << 10
)

// Catalogue returns an up-to-date copy.
func (s *Service) Catalogue(ctx context.Context) (*webhook.Catalogue, error) {
	for {
		known := s.catalogue.Load()
		current, err := s.db.Config.Catalogue(ctx, known)
		if err != nil || s.catalogue.CompareAndSwap(known, current) {
			return current, err
		}
	}
}

// FollowCatalogue keeps the copy that publishes are checked against up to date, until ctx ends.
func (s *Service) FollowCatalogue(ctx context.Context) {
	loop.Every(ctx, cataloguePause, "read the catalogue of event types", func(ctx context.Context) error {
		_, err := s.Catalogue(ctx)
		return err
	})
}

// enforce returns the index of the first event that does not fit its type's schema, with the refusal.
func (s *Service) enforce(ctx context.Context, events []*webhook.Event) (int, error) {
	catalogue, bytes := s.catalogue.Load(), 0
	for _, event := range events {
		if catalogue.Enforces(event) {
			bytes += len(event.Data)
		}
	}
	if bytes > freeChecking {
		permit, err := s.matching.Enter(ctx, shareOf(events), freeMatching)
		if err != nil {
			return 0, err
		}
		defer permit.Leave()
	}
	// A repeat gets its first answer, whatever the schema has become.
	repeats := sync.OnceValues(func() (map[*webhook.Event]bool, error) { return s.db.RunQueue.WithTakenKeys(ctx, events) })
	for i, event := range events {
		if misfit := catalogue.Check(event); misfit != nil {
			if taken, err := repeats(); !taken[event] {
				return i, cmp.Or(err, misfit)
			}
		}
	}
	return 0, nil
}

// PutEventType stores what change makes of the current entry, which is nil if there is none.
func (s *Service) PutEventType(ctx context.Context, name string, change func(current *wire.EventType) (wire.EventTypeInput, error)) (view wire.EventType, err error) {
	if err := webhook.CheckText("name", name, 255); err != nil {
		return view, err
	}
	err = s.db.Config.PutEventType(ctx, name, func(current *wire.EventType) (*webhook.EventType, error) {
		in, changeErr := change(current)
		t, err := webhook.NewEventType(name, in, time.Now())
		view = t.EventType
		return t, errors.Join(changeErr, err)
	})
	if err == nil {
		_, err = s.Catalogue(ctx)
	}
	return view, err
}

// DeleteEventType takes a type out of the catalogue. Its events can still be published.
func (s *Service) DeleteEventType(ctx context.Context, name string) error {
	deleted, err := s.db.Config.DeleteEventType(ctx, name)
	if err != nil {
		return err
	}
	catalogue, err := s.Catalogue(ctx)
	if err == nil && !deleted {
		return errNoSuchType(catalogue, name)
	}
	return err
}

func errNoSuchType(catalogue *webhook.Catalogue, name string) *webhook.Refusal {
	problem := fmt.Sprintf("the catalogue has no event type %.130q", name)
	if len(catalogue.Types) > 0 {
		problem += "; the nearest is " + catalogue.Nearest(name)
	}
	return &webhook.Refusal{Status: http.StatusNotFound, Code: "NOT_FOUND", Problem: problem}
}

// FindEventType returns one entry, with its compiled schema.
func (s *Service) FindEventType(ctx context.Context, name string) (*webhook.EventType, error) {
	catalogue, err := s.Catalogue(ctx)
	if err != nil {
		return nil, err
	}
	if t := catalogue.Type(name); t != nil {
		return t, nil
	}
	return nil, errNoSuchType(catalogue, name)
}

// EventType returns one entry.
func (s *Service) EventType(ctx context.Context, name string) (wire.EventType, error) {
	t, err := s.FindEventType(ctx, name)
	if err != nil {
		return wire.EventType{}, err
	}
	return t.EventType, nil
}

// EventTypes lists the catalogue by name.
func (s *Service) EventTypes(ctx context.Context, q wire.PageQuery) (page wire.Page[wire.EventType], err error) {
	after, limit, err := namedPageBounds(q)
	if err != nil {
		return page, err
	}
	catalogue, err := s.Catalogue(ctx)
	types, more := cut(slices.DeleteFunc(slices.Clone(catalogue.Types), func(t *webhook.EventType) bool { return strings.ToLower(t.Name) <= strings.ToLower(after.name) }), limit)
	return pageOf(types, more, func(t *webhook.EventType) wire.EventType { return t.EventType },
		func(t *webhook.EventType) string { return namedCursor{t.UpdatedAt.Std(), t.Name}.String() }), err
}

// withWarnings adds those of an endpoint's patterns. They are advice, so the copy at hand will do if the database does not answer.
func (s *Service) withWarnings(ctx context.Context, view wire.Endpoint) wire.Endpoint {
	catalogue, _ := s.Catalogue(ctx)
	view.Warnings = catalogue.Warnings(view.Events)
	return view
}

// testEvent is a type's example, or without a type a webhook.test.
func (s *Service) testEvent(ctx context.Context, endpoint *webhook.Endpoint, in wire.Test) (*webhook.Event, error) {
	event := &webhook.Event{
		Key: webhook.NewID(), Tenant: endpoint.Tenant, Type: webhook.TypeTest, IsTest: true,
		Data: fmt.Appendf(nil, `{"message":"This is a test event.","endpointId":%q}`, endpoint.ID),
	}
	name := strings.TrimSpace(in.Type)
	if name == "" || strings.EqualFold(name, webhook.TypeTest) {
		return event, nil
	}
	t, err := s.FindEventType(ctx, name)
	if refusal, unknown := errors.AsType[*webhook.Refusal](err); unknown {
		return nil, webhook.Invalid("type", "%s", refusal.Problem)
	} else if err != nil {
		return nil, err
	}
	if t.Example == nil {
		return nil, webhook.Invalid("type", "%s has no example to send", t.Name)
	}
	event.Type, event.Data = t.Name, t.Example
	return event, nil
}
