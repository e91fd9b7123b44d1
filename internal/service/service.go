// Package service is what the API and the console both call: publish, edit, look up, retry and replay.
package service

import (
	"context"
	"crypto/sha256"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/recapito-dev/recapito/internal/admission"
	"github.com/recapito-dev/recapito/internal/batch"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// Settings are the operator's choices.
type Settings struct {
	AdminKey         string
	PublicURL        string // without a slash at its end
	CheckURL         webhook.URLCheck
	Retention        store.Retention
	EndpointDefaults webhook.Defaults
}

// Service carries out callers' requests. A tenant given to its methods has been checked by Caller.Tenant.
type Service struct {
	db       *store.Store
	notify   func(protocol.Notification)
	stall    func() string
	settings Settings

	adminHash [sha256.Size]byte
	keys      *lru.Cache[[sha256.Size]byte, cachedKey]

	catalogue atomic.Pointer[webhook.Catalogue]

	matching, listing *admission.Gate
	// Large publications commit apart, so that small ones never wait for them. So do those of tenants that are
	// repeating idempotency keys, since one repeat costs its whole commit three more round trips.
	small, large, repeating committer
	repeaters               *lru.Cache[string, time.Time]

	polling *admission.Gate
	waiters *waiters
	acks    batch.Group[[]*store.Record]
}

// Coordinator is this process's part in the delivery protocol.
type Coordinator interface {
	// Notify tells the leader of a committed change.
	Notify(notification protocol.Notification)
	// Stall says why due deliveries are standing still, if they are.
	Stall() string
}

// New returns a Service.
func New(db *store.Store, coordinator Coordinator, settings Settings) *Service {
	s := &Service{
		db: db, notify: coordinator.Notify, stall: coordinator.Stall, settings: settings,
		adminHash: webhook.HashKey(settings.AdminKey), matching: admission.New(admission.OfProcessors(queuedMatching, gatePatience)),
		listing: admission.New(listingLimits), polling: admission.New(pollLimits), waiters: newWaiters(),
	}
	s.catalogue.Store(webhook.NewCatalogue(0, nil))
	s.keys, _ = lru.New[[sha256.Size]byte, cachedKey](cachedKeys) // fails only for a size below 1
	s.small, s.large = s.newCommitter(admission.New(smallLimits), 1), s.newCommitter(admission.New(largeLimits), int(largeLimits.Whole/largeLimits.Share))
	s.repeating = s.newCommitter(s.small.gate, 1)
	s.repeaters, _ = lru.New[string, time.Time](repeatersKnown)
	s.acks = batch.Group[[]*store.Record]{Flush: s.flushAcks, OneToBlame: store.IsRowFault, Flushers: 1, MaxWeight: maxPollSize}
	return s
}

// Stall says why due deliveries are standing still. It is empty while they move.
func (s *Service) Stall() string { return s.stall() }

// PublicURL is where callers reach the API, without a slash at its end.
func (s *Service) PublicURL() string { return s.settings.PublicURL }

// SetPaused holds every attempt until it is called again, whatever restarts meanwhile.
func (s *Service) SetPaused(ctx context.Context, paused bool) error {
	return s.db.RunQueue.SetPaused(ctx, paused)
}

// Explain turns any error into what its caller may read. Only the database's own failures are blamed on it.
func Explain(err error) (refusal *webhook.Refusal, expected bool) {
	if refusal, ok := errors.AsType[*webhook.Refusal](err); ok {
		return refusal, true
	}
	if store.IsDatabaseError(err) {
		return errUnconfirmed, false
	}
	return ErrInternal, false
}

// ErrInternal is all that a caller learns of a fault in Recapito itself.
var ErrInternal = &webhook.Refusal{Status: http.StatusInternalServerError, Code: "INTERNAL", Problem: "the server failed; its log says why"}

var errUnconfirmed = &webhook.Refusal{
	Status: http.StatusServiceUnavailable, Code: "UNAVAILABLE",
	Problem: "the database did not confirm this call; try again, with an idempotency key if it is a publish",
}
