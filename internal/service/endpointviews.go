package service

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// endpointViewer reads the figures of endpoints, and returns the function that shows each with its own.
func (s *Service) endpointViewer(ctx context.Context, backlogCap int, endpoints ...*webhook.Endpoint) (func(*webhook.Endpoint) wire.Endpoint, error) {
	figures, err := s.db.RunQueue.EndpointFigures(ctx, keysOf(endpoints), backlogCap)
	return func(e *webhook.Endpoint) wire.Endpoint {
		view, f := e.View(time.Now()), figures[e.Key]
		view.Backlog, view.SuccessRate = f.Backlog, f.SuccessRate()
		view.LastSuccessAt, view.FailingSince = wire.Time(f.LastSuccessAt), wire.Time(f.FailingSince)
		if view.State, view.FilterErrors = e.State(f.Health), f.FilterErrors; e.Settings.Filter != nil || e.Unreadable {
			view.LastFilterError = webhook.OrNil(f.LastFilterError)
		}
		return view
	}, err
}

// Endpoints lists endpoints.
func (s *Service) Endpoints(ctx context.Context, tenant string, q wire.EndpointQuery) (wire.Page[wire.Endpoint], error) {
	return s.endpoints(ctx, tenant, q, store.NoCap)
}

func (s *Service) endpoints(ctx context.Context, tenant string, q wire.EndpointQuery, backlogCap int) (page wire.Page[wire.Endpoint], err error) {
	before, limit, err := pageBounds(q.PageQuery)
	if err == nil && q.State != "" {
		q.State, err = webhook.Choose("state", q.State, wire.States...)
	}
	if err != nil {
		return page, err
	}
	endpoints, unseenBefore, err := s.endpointsBefore(ctx, tenant, before, q.State, limit+1)
	if err == nil && q.State != "" {
		endpoints, err = s.inState(ctx, endpoints, q.State)
	}
	if err != nil {
		return page, err
	}
	endpoints, more := cut(endpoints, limit)
	view, err := s.endpointViewer(ctx, backlogCap, endpoints...)
	if page = pageOf(endpoints, more, view, func(e *webhook.Endpoint) string { return e.Key.String() }); !more && !unseenBefore.IsZero() {
		page.NextCursor = new(unseenBefore.String())
	}
	return page, err
}

// endpointsPerSearch bounds the work of one page over all tenants. Whether an endpoint is off is in its sealed settings.
const endpointsPerSearch = 500

// endpointsBefore returns those that may be in a page, newest first. If it stops early, it says where.
func (s *Service) endpointsBefore(ctx context.Context, tenantID string, before webhook.ID, state wire.State, limit int) (endpoints []*webhook.Endpoint, stoppedAt webhook.ID, err error) {
	if tenantID == webhook.AllTenants {
		if state != "" {
			limit = endpointsPerSearch
		}
		if endpoints, err = s.db.Config.EndpointsBefore(ctx, before, state == wire.Failing, limit); len(endpoints) == limit {
			stoppedAt = endpoints[limit-1].Key
		}
		return endpoints, stoppedAt, err
	}
	tenant, err := s.db.Config.Tenant(ctx, tenantID)
	if err != nil {
		return nil, stoppedAt, err
	}
	endpoints = slices.DeleteFunc(slices.Clone(tenant.Endpoints), func(e *webhook.Endpoint) bool { return e.Key.Compare(before) >= 0 })
	slices.Reverse(endpoints)
	return endpoints, stoppedAt, nil
}

func (s *Service) inState(ctx context.Context, endpoints []*webhook.Endpoint, state wire.State) ([]*webhook.Endpoint, error) {
	health, err := s.db.RunQueue.Health(ctx, keysOf(endpoints))
	return slices.DeleteFunc(endpoints, func(e *webhook.Endpoint) bool { return e.State(health[e.Key]) != state }), err
}

func keysOf(endpoints []*webhook.Endpoint) []webhook.ID {
	keys := make([]webhook.ID, len(endpoints))
	for i, endpoint := range endpoints {
		keys[i] = endpoint.Key
	}
	return keys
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
	return s.withWarnings(ctx, view(endpoint)), err
}

// History lists the changes to an endpoint: the live one with this id, or else the last that had it.
func (s *Service) History(ctx context.Context, tenant, id string, q wire.PageQuery) (page wire.Page[wire.Change], err error) {
	before, parseErr := strconv.ParseInt(cmp.Or(q.Cursor, strconv.Itoa(math.MaxInt)), 10, 64)
	limit, err := pageSize(q)
	if parseErr != nil || err != nil {
		return page, cmp.Or(err, errBadCursor)
	}
	keys, err := s.db.Config.EndpointKeys(ctx, tenant, id)
	if err != nil || len(keys) == 0 {
		return page, cmp.Or(err, webhook.NotFound("endpoint", id))
	}
	changes, err := s.db.Config.History(ctx, slices.MaxFunc(keys, webhook.ID.Compare), before, limit+1)
	changes, more := cut(changes, limit)
	return pageOf(changes, more, func(c store.Change) wire.Change { return c.Change }, func(c store.Change) string { return strconv.FormatInt(c.Revision, 10) }), err
}
