package store

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// publisherKey is an id or idempotency key that a publisher gave an event.
type publisherKey struct{ tenant, field, value string }

func publisherKeys(e *webhook.Event) (keys []publisherKey) {
	if e.OwnID != "" {
		keys = append(keys, publisherKey{e.Tenant, "id", e.OwnID})
	}
	if e.IdempotencyKey != "" {
		keys = append(keys, publisherKey{e.Tenant, "idempotencyKey", e.IdempotencyKey})
	}
	return keys
}

// firstEntries knows the first event under each key: stored already, or earlier in this commit.
type firstEntries struct {
	stored []*webhook.Event
	byKey  map[publisherKey]*Entry
}

func newFirstEntries() *firstEntries { return &firstEntries{byKey: map[publisherKey]*Entry{}} }

func (f *firstEntries) lookups(events []*webhook.Event) []db.Statement {
	byField := map[string][]publisherKey{}
	for _, event := range events {
		for _, key := range publisherKeys(event) {
			byField[key.field] = append(byField[key.field], key)
		}
	}
	lookup := func(column string, keys []publisherKey) db.Statement {
		return db.Bulk(`SELECT e.key, e.tenant, coalesce(e.own_id, ''), coalesce(e.idempotency_key, ''), e.digest
			FROM input i JOIN events e ON e.tenant = i.tenant AND e.`+column+" = i.value",
			db.Texts("tenant", keys, func(k publisherKey) string { return k.tenant }),
			db.Texts("value", keys, func(k publisherKey) string { return k.value })).Each(func(scan db.Scanner) error {
			e := new(webhook.Event)
			f.stored = append(f.stored, e)
			return scan(&e.Key, &e.Tenant, &e.OwnID, &e.IdempotencyKey, &e.Digest)
		})
	}
	return []db.Statement{lookup("own_id", byField["id"]), lookup("idempotency_key", byField["idempotencyKey"])}
}

func (f *firstEntries) loadAnswers(ctx context.Context, s *Log) error {
	if len(f.stored) == 0 {
		return nil
	}
	refs, err := s.firstDeliveries(ctx, f.stored)
	for _, event := range f.stored {
		entry := &Entry{Event: event, Answer: wire.Accepted{ID: event.PublicID(), Deliveries: refs[event.Key]}}
		for _, key := range publisherKeys(event) {
			f.byKey[key] = entry
		}
	}
	return err
}

// admit gives each entry its answer, and returns those that are no repeat.
func (f *firstEntries) admit(entries []*Entry) (added []*Entry, err error) {
	taken := map[publisherKey]*Entry{}
	for i, entry := range entries {
		entry.Repeat = false
		keys := publisherKeys(entry.Event)
		for _, key := range keys {
			first := cmp.Or(f.byKey[key], taken[key])
			if first == nil {
				continue
			}
			if first.Event.Digest != nil && !bytes.Equal(first.Event.Digest, entry.Event.Digest) { // an erased event has none
				if len(entries) > 1 {
					key.field = fmt.Sprintf("events[%d].%s", i, key.field)
				}
				return nil, webhook.Conflict(key.field, "%q was used for an event with other content; a new event needs a new one", key.value)
			}
			entry.Answer, entry.Repeat = first.Answer, true
		}
		if entry.Repeat {
			continue
		}
		entry.Answer = wire.Accepted{ID: entry.Event.PublicID(), Deliveries: make([]wire.DeliveryRef, len(entry.Deliveries))}
		for j, d := range entry.Deliveries {
			entry.Answer.Deliveries[j] = d.Ref()
		}
		for _, key := range keys {
			taken[key] = entry
		}
		added = append(added, entry)
	}
	maps.Copy(f.byKey, taken)
	return added, nil
}

// WithTakenKeys returns those of events whose id or idempotency key a stored event has.
func (s *RunQueue) WithTakenKeys(ctx context.Context, events []*webhook.Event) (map[*webhook.Event]bool, error) {
	firsts := newFirstEntries()
	err := s.db.Read(ctx, "look up events' keys", firsts.lookups(events)...)
	keys, taken := map[publisherKey]bool{}, map[*webhook.Event]bool{}
	for _, stored := range firsts.stored {
		for _, key := range publisherKeys(stored) {
			keys[key] = true
		}
	}
	for _, event := range events {
		taken[event] = slices.ContainsFunc(publisherKeys(event), func(key publisherKey) bool { return keys[key] })
	}
	return taken, err
}
