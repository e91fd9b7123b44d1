package service

import (
	"cmp"
	"context"
	"time"

	"github.com/recapito-dev/recapito/internal/admission"
	"github.com/recapito-dev/recapito/internal/egress"
	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	defaultPollSize, maxPollSize = 100, 1000
	maxPollWait                  = time.Minute
)

// pollLimits count calls to the database. They leave it connections for publishes, however many polls come at once.
var pollLimits = admission.Limits{Whole: 3, Share: 2, Largest: 1, Queued: 10_000, Patience: gatePatience}

func (s *Service) checkPoller(ctx context.Context, caller Caller, id string) error {
	switch {
	case caller.IsAdmin():
		return nil
	case caller.IsPortal():
		return webhook.Forbidden("a portal link cannot poll; use a key with the scope %s", wire.ScopePoll)
	case caller.Key.EndpointID != "" && caller.Key.EndpointID != id:
		return webhook.Forbidden("this key is for the endpoint %s alone", caller.Key.EndpointID)
	}
	_, err := s.holder(ctx, caller.Key.Hash) // it may have been revoked while its poll waited
	return err
}

func (s *Service) findPolled(ctx context.Context, tenant, id string) (*webhook.Endpoint, error) {
	_, endpoint, err := s.find(ctx, tenant, id)
	switch {
	case err != nil:
		return nil, err
	case endpoint.Unreadable:
		return nil, webhook.Conflict("", "%s", webhook.UnreadableReason)
	case !endpoint.IsPolled():
		return nil, webhook.Conflict("", `the endpoint %s is sent its webhooks; to poll, create one with "kind": "poll"`, id)
	}
	return endpoint, nil
}

// poll is one call's state.
type poll struct {
	*Service
	caller     Caller
	tenant, id string
	limit      int
	// woken is set by the first look, and leave undoes that.
	woken loop.Signal
	leave func()
}

// Poll gives the caller some of an endpoint's due deliveries, and waits for one if it is asked to. Each is then an attempt.
func (s *Service) Poll(ctx context.Context, caller Caller, tenant, id string, in wire.Poll) (answer wire.PollAnswer, err error) {
	p := &poll{Service: s, caller: caller, tenant: tenant, id: id, limit: webhook.ValueOr(in.Max, defaultPollSize), leave: func() {}}
	defer func() { p.leave() }()
	if err := cmp.Or(webhook.CheckRange("max", in.Max, 1, maxPollSize), webhook.CheckRange("waitMs", &in.WaitMs, 0, int(maxPollWait.Milliseconds()))); err != nil {
		return answer, err
	}
	for over := time.After(time.Duration(in.WaitMs) * time.Millisecond); ; {
		var nextDue time.Time
		if answer.Data, nextDue, err = p.look(ctx); err != nil || len(answer.Data) > 0 || in.WaitMs == 0 {
			return answer, err
		}
		var due <-chan time.Time
		if !nextDue.IsZero() {
			due = time.After(time.Until(nextDue))
		}
		select {
		case <-p.woken:
		case <-due:
		case <-over:
			return answer, nil
		case <-s.waiters.stopping:
			return answer, nil
		case <-ctx.Done():
			return answer, ctx.Err()
		}
	}
}

// look takes what is due. It fails at once the attempts whose requests cannot be built.
func (p *poll) look(ctx context.Context) (requests []wire.Polled, nextDue time.Time, err error) {
	permit, err := p.polling.Enter(ctx, p.tenant, 1)
	if err != nil {
		return nil, nextDue, err
	}
	defer permit.Leave()
	if err := p.checkPoller(ctx, p.caller, p.id); err != nil {
		return nil, nextDue, err
	}
	endpoint, err := p.findPolled(ctx, p.tenant, p.id)
	if err != nil {
		return nil, nextDue, err
	}
	if p.woken == nil { // before the rows are read, so that no change falls between
		p.woken, p.leave = p.waiters.join(endpoint.Key)
	}
	rows, nextDue, err := p.db.RunQueue.Poll(ctx, endpoint, p.limit)
	var failures []*store.Record
	for _, row := range rows {
		if row.Endpoint() == nil {
			continue // it has just been deleted
		}
		if request, failed := egress.ForPoller(&row.Delivery, row.Endpoint(), row.Tenant.Secrets); failed.ErrorCode == "" {
			requests = append(requests, request)
		} else {
			failures = append(failures, pollRecord(row, failed))
		}
	}
	return requests, nextDue, cmp.Or(err, recordPolls(ctx, p.db, p.notify, failures))
}
