package service

import (
	"context"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Tenants lists the tenants that have anything stored.
func (s *Service) Tenants(ctx context.Context, q wire.PageQuery) (page wire.Page[wire.Tenant], err error) {
	before, limit, err := namedPageBounds(q)
	if err != nil {
		return page, err
	}
	tenants, err := s.db.Config.Tenants(ctx, before.at, before.name, limit+1)
	tenants, more := cut(tenants, limit)
	return pageOf(tenants, more, func(t wire.Tenant) wire.Tenant { return t },
		func(t wire.Tenant) string { return namedCursor{t.CreatedAt.Std(), t.ID}.String() }), err
}

// EraseTenant stops a tenant's keys and endpoints, and starts a job that erases all that it has.
func (s *Service) EraseTenant(ctx context.Context, id string) (wire.Job, error) {
	if err := webhook.CheckTenant("id", id); err != nil {
		return wire.Job{}, err
	}
	// Once no process trusts the keys, nothing can be added behind the job's back.
	if err := s.db.Config.DeleteKeys(ctx, id); err != nil {
		return wire.Job{}, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	loop.Sleep(ctx, keyTrust)
	job := store.NewJob(wire.EraseTenantJob, store.DeliveryFilter{Tenant: id})
	var err error
	if job.Total, err = s.db.Log.CountDeliveries(ctx, job.Filter, store.NoCap); err != nil {
		return wire.Job{}, err
	}
	job.Filter.Before = webhook.NewID()
	wakes, err := s.db.Jobs.BeginErase(ctx, job)
	s.notify(protocol.Notification{Wakes: wakes})
	return job.View(), err
}
