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
var pollLimits = admission.Limits{Whole: 4, Share: 3, Largest: 1, Queued: 10_000, Patience: gatePatience}

// withPollEndpoint calls use with the endpoint as it is now, if the caller may still poll it.
func (s *Service) withPollEndpoint(ctx context.Context, caller Caller, tenant, id string, use func(*webhook.Endpoint) error) error {
	permit, err := s.polling.Enter(ctx, tenant, 1)
	if err != nil {
		return err
	}
	defer permit.Leave()
	switch {
	case caller.IsPortal():
		err = webhook.Forbidden("a portal link cannot poll; use a key with the scope %s", wire.ScopePoll)
	case caller.IsAdmin():
	case caller.Key.EndpointID != "" && caller.Key.EndpointID != id:
		err = webhook.Forbidden("this key is for the endpoint %s alone", caller.Key.EndpointID)
	default:
		_, err = s.holder(ctx, caller.Key.Hash) // it may have been revoked while its poll waited
	}
	if err != nil {
		return err
	}
	_, endpoint, err := s.find(ctx, tenant, id)
	if err != nil {
		return err
	}
	if err := checkPolled(endpoint); err != nil {
		return err
	}
	return use(endpoint)
}

func checkPolled(endpoint *webhook.Endpoint) error {
	switch {
	case endpoint.Unreadable:
		return webhook.Conflict("", "%s", webhook.UnreadableReason)
	case !endpoint.IsPolled():
		return webhook.Conflict("", `the endpoint %s is sent its webhooks; to poll, create one with "kind": "poll"`, endpoint.ID)
	}
	return nil
}

// Poll gives the caller some of an endpoint's due deliveries, and waits for one if it is asked to. Each is then an attempt.
func (s *Service) Poll(ctx context.Context, caller Caller, tenant, id string, in wire.Poll) (answer wire.PollAnswer, err error) {
	limit, wait := webhook.ValueOr(in.Max, defaultPollSize), time.Duration(in.WaitMs)*time.Millisecond
	switch {
	case limit < 1 || limit > maxPollSize:
		return answer, webhook.Invalid("max", "is %d; it must be from 1 to %d", limit, maxPollSize)
	case in.WaitMs < 0 || in.WaitMs > int(maxPollWait.Milliseconds()):
		return answer, webhook.Invalid("waitMs", "is %d; it must be from 0 to %d", in.WaitMs, maxPollWait.Milliseconds())
	}
	var woken loop.Signal
	leave := func() {}
	defer func() { leave() }()
	for over := time.After(wait); ; {
		var nextDue time.Time
		err = s.withPollEndpoint(ctx, caller, tenant, id, func(endpoint *webhook.Endpoint) (err error) {
			if woken == nil && wait > 0 { // before the look, so that no change falls between
				woken, leave = s.waiters.join(endpoint.Key)
			}
			answer.Data, nextDue, err = s.take(ctx, endpoint, limit)
			return err
		})
		if err != nil || len(answer.Data) > 0 || wait == 0 {
			return answer, err
		}
		var due <-chan time.Time
		if !nextDue.IsZero() {
			due = time.After(time.Until(nextDue))
		}
		select {
		case <-woken:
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

// take fails at once the attempts whose requests cannot be built.
func (s *Service) take(ctx context.Context, endpoint *webhook.Endpoint, limit int) (requests []wire.Polled, nextDue time.Time, err error) {
	rows, nextDue, err := s.db.RunQueue.Poll(ctx, endpoint, limit)
	var failures []*store.Record
	for _, row := range rows {
		if request, failed := egress.ForPoller(&row.Delivery, endpoint, row.Tenant.Secrets); failed.ErrorCode == "" {
			requests = append(requests, request)
		} else {
			failures = append(failures, pollRecord(row, endpoint, failed))
		}
	}
	return requests, nextDue, cmp.Or(err, recordPolls(ctx, s.db, s.notify, failures))
}
