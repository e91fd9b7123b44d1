package store

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Publication is one request's events with their deliveries. It is stored whole or not at all.
type Publication struct {
	Tenants Tenants
	// Fresh says that Tenants were read after the request arrived, so their versions need no check.
	Fresh   bool
	Entries []*Entry
	// FilterErrors are counted unless every entry is a repeat.
	FilterErrors FilterErrors
	// Refused is set by Publish: to a *StaleError, or to a refusal of an idempotency key.
	Refused error
}

// staleError returns nil if p was matched against its tenants' current endpoints.
func (p *Publication) staleError(current Versions) error {
	stale := false
	for id, tenant := range p.Tenants {
		stale = stale || !p.Fresh && tenant.Version != current[id]
	}
	if !stale {
		return nil
	}
	own := Versions{}
	for id := range p.Tenants {
		own[id] = current[id]
	}
	return &StaleError{Current: own}
}

// Entry is one event of a Publication.
type Entry struct {
	Event      *webhook.Event
	Deliveries []*webhook.Delivery
	// Answer is set by Publish: to the first answer, if the event is a repeat.
	Answer wire.Accepted
	Repeat bool
}

// StaleError says that a Publication was matched against endpoints that have since changed.
type StaleError struct{ Current Versions }

func (*StaleError) Error() string { return "the tenant's endpoints have changed" }

// Publish commits together those of group that it does not refuse, and returns the endpoints
// that now have work. A row fault can mean that another process took an idempotency key meanwhile:
// the next call will find its event.
func (s *RunQueue) Publish(ctx context.Context, group []*Publication, timeout time.Duration) ([]protocol.Wake, error) {
	copies, versions := map[*Tenant]bool{}, Versions{}
	for _, p := range group {
		for id, tenant := range p.Tenants {
			copies[tenant], versions[id] = true, tenant.Version
		}
	}
	// Nearly always no endpoint has changed and no key is a repeat. Then one round trip is enough.
	var surprised bool
	firsts, events := newFirstEntries(), eventsIn(group)
	guards := db.Unless(&surprised, append(firsts.lookups(events), outdated(slices.Collect(maps.Keys(copies))))...)
	wakes, err := s.commit(ctx, timeout, guards, group, versions, firsts)
	if err != nil || !surprised {
		return wakes, err
	}

	firsts, current := newFirstEntries(), Versions{}
	if err := s.db.Read(ctx, "look for repeated events", append(firsts.lookups(events), versionsInto(slices.Collect(maps.Keys(versions)), current))...); err != nil {
		return nil, err
	}
	// An earlier publish's answer is read from its rows, so any that are only planned are written first.
	planned, err := writePlansOf(ctx, s.db, itemsOf(firsts.stored))
	if err == nil {
		err = firsts.loadAnswers(ctx, s.log)
	}
	if err == nil {
		wakes, err = s.commit(ctx, timeout, nil, group, current, firsts)
	}
	return append(planned, wakes...), err
}

func eventsIn(group []*Publication) (events []*webhook.Event) {
	for _, p := range group {
		events = append(events, eventsOf(p.Entries)...)
	}
	return events
}

// commit answers or refuses each publication, given the tenants' versions and the keys that are taken, and stores what is new.
func (s *RunQueue) commit(ctx context.Context, timeout time.Duration, guards []db.Statement, group []*Publication, versions Versions, firsts *firstEntries) (wakes []protocol.Wake, err error) {
	var entries []*Entry
	newTenants, failures := map[string]bool{}, FilterErrors{}
	for _, p := range group {
		if p.Refused = p.staleError(versions); p.Refused != nil {
			continue
		}
		var added []*Entry
		if added, p.Refused = firsts.admit(p.Entries); len(added) > 0 {
			entries = append(entries, added...)
			failures.merge(p.FilterErrors)
		}
	}
	for _, entry := range entries {
		if versions[entry.Event.Tenant].IsZero() {
			newTenants[entry.Event.Tenant] = true
		}
	}
	statements := slices.Concat(guards, []db.Statement{ensureTenants(slices.Sorted(maps.Keys(newTenants)))}, insertEvents(eventsOf(entries)))
	if !s.needsPlans(entries) {
		err = s.db.WithTimeout(timeout).Write(ctx, "commit events", slices.Concat(statements, insertDeliveries(deliveriesOf(entries), false, &wakes), []db.Statement{failures.count()})...)
		return wakes, err
	}
	plans, err := insertPlans(entries)
	if err != nil {
		return nil, fmt.Errorf("plan deliveries: %w", err)
	}
	if err := s.db.Write(ctx, "commit events", slices.Concat(statements, plans, []db.Statement{failures.count()})...); err != nil {
		return nil, err
	}
	// The events are accepted now, so a failure here is left to maintenance.
	if wakes, err = writePlansOf(context.WithoutCancel(ctx), s.db, itemsOf(eventsOf(entries))); err != nil {
		slog.Warn("could not write a large publish's deliveries yet", "error", err)
	}
	return wakes, nil
}

// ensureTenants takes sorted ids, so that two commits cannot wait for each other.
func ensureTenants(tenants []string) db.Statement {
	return db.Bulk("INSERT INTO tenants (id, version, created_at) SELECT * FROM input WHERE true ON CONFLICT DO NOTHING",
		db.Texts("id", tenants, itself),
		db.IDs("version", tenants, func(string) webhook.ID { return webhook.NewID() }),
		db.Times("created_at", tenants, func(string) time.Time { return time.Now() }))
}
