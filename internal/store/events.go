package store

import (
	"context"
	"encoding/json/v2"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// maxPageBytes cuts a page short, so that 200 large events cannot exhaust memory.
const maxPageBytes = 8 << 20

const (
	columnsWithoutData = `e.key, e.tenant, e.type, coalesce(e.own_id, ''), coalesce(e.idempotency_key, ''), e.ordering_key,
		coalesce(e.labels, ''), e.deliver_at, e.is_test, e.trace, e.size, e.revision, e.recalled_at, e.erased_at`
	eventColumns = columnsWithoutData + ", e.data"
)

func itemColumns(events []Item) []db.Column {
	return []db.Column{
		db.Texts("tenant", events, func(e Item) string { return e.Tenant }),
		db.IDs("key", events, func(e Item) webhook.ID { return e.ID }),
	}
}

// ItemOf is an event's primary key.
func ItemOf(event *webhook.Event) Item { return Item{event.Key, event.Tenant} }

func itemsOf(events []*webhook.Event) []Item {
	items := make([]Item, len(events))
	for i, event := range events {
		items[i] = ItemOf(event)
	}
	return items
}

func insertEvents(events []*webhook.Event) []db.Statement {
	type row = *webhook.Event
	var labels []labelRow
	for _, e := range events {
		labels = appendLabels(labels, e.Key, e)
	}
	var packed []byte // room for the worst case, which is made once
	return []db.Statement{db.Bulk(`INSERT INTO events (key, tenant, type, own_id, idempotency_key, digest, ordering_key, labels, deliver_at, is_test, trace, revision, notice_of, size, data)
		SELECT key, tenant, type, nullif(own_id, ''), nullif(idempotency_key, ''), digest, ordering_key, nullif(labels, '{}'), deliver_at, is_test, trace, revision, notice_of, size, data
		FROM input`,
		db.IDs("key", events, func(e row) webhook.ID { return e.Key }),
		db.Texts("tenant", events, func(e row) string { return e.Tenant }),
		db.Texts("type", events, func(e row) string { return e.Type }),
		db.Texts("own_id", events, func(e row) string { return e.OwnID }),
		db.Texts("idempotency_key", events, func(e row) string { return e.IdempotencyKey }),
		db.Blobs("digest", events, func(e row) []byte { return e.Digest }),
		db.Texts("ordering_key", events, func(e row) string { return e.OrderingKey }),
		db.Texts("labels", events, func(e row) string { return string(webhook.EncodeLabels(e.Labels)) }),
		db.Times("deliver_at", events, func(e row) time.Time { return e.DeliverAt }),
		db.Flags("is_test", events, func(e row) bool { return e.IsTest }),
		db.Texts("trace", events, func(e row) string { return e.Trace }),
		db.Numbers("revision", events, func(e row) int64 { return e.Revision }),
		db.IDs("notice_of", events, func(e row) webhook.ID { return e.NoticeOf }),
		db.Numbers("size", events, func(e row) int { return len(e.Data) }),
		db.Blobs("data", events, func(e row) []byte {
			packed = s2.EncodeSnappy(packed[:cap(packed)], e.Data)
			return slices.Clone(packed)
		})),
		db.Bulk("INSERT INTO event_labels (label, tenant, event_key) SELECT * FROM input", labelColumns(labels)...),
	}
}

// removeEvents runs a DELETE on events, and removes the labels of those that it deleted.
func removeEvents(ctx context.Context, run db.Runner, deletion db.Statement) error {
	var labels []labelRow
	deletion.SQL += " RETURNING key, tenant, coalesce(labels, '{}')"
	if err := run(ctx, labelsInto(deletion, nil, &labels)); err != nil {
		return err
	}
	return run(ctx, deleteEventLabels(labels))
}

// eventsInto scans eventColumns, or else columnsWithoutData.
func eventsInto(s db.Statement, withData bool, events *[]*webhook.Event) db.Statement {
	return s.Each(func(scan db.Scanner) error {
		e := new(webhook.Event)
		var labels string
		targets := []any{&e.Key, &e.Tenant, &e.Type, &e.OwnID, &e.IdempotencyKey, &e.OrderingKey, &labels, &e.DeliverAt, &e.IsTest, &e.Trace,
			&e.StoredSize, &e.Revision, &e.RecalledAt, &e.ErasedAt, (*packedData)(e)}
		if !withData {
			targets = targets[:len(targets)-1]
		}
		if err := scan(targets...); err != nil {
			return err
		}
		*events = append(*events, e)
		if labels != "" && json.Unmarshal([]byte(labels), &e.Labels) != nil {
			e.Damage = errors.New("the event's stored labels cannot be read")
		}
		if e.Damage != nil {
			slog.Error("a stored event cannot be read; its attempts fail", "tenant", e.Tenant, "event", e.PublicID(), "error", e.Damage)
		}
		return nil
	})
}

func loadEvents(refs []Item, events *[]*webhook.Event) db.Statement {
	return eventsInto(db.Bulk("SELECT "+eventColumns+" FROM input i JOIN events e ON e.tenant = i.tenant AND e.key = i.key", itemColumns(refs)...), true, events)
}

// eventPage loads the events that listing names by tenant, key and size, as far as maxPageBytes.
func eventPage(ctx context.Context, from db.DB, listing db.Statement, limit int) (events []*webhook.Event, more bool, err error) {
	var refs []Item
	bytes := 0
	err = from.Browse(ctx, "list events", listing.Each(func(scan db.Scanner) error {
		var ref Item
		var size int
		err := scan(&ref.Tenant, &ref.ID, &size)
		if more = len(refs) == limit || bytes > maxPageBytes; !more {
			refs, bytes = append(refs, ref), bytes+size
		}
		return err
	}))
	if err != nil {
		return nil, false, err
	}
	err = from.Read(ctx, "load events", loadEvents(refs, &events))
	slices.SortFunc(events, func(a, b *webhook.Event) int { return a.Key.Compare(b.Key) })
	return events, more && len(events) > 0, err
}

// firstDeliveries returns the deliveries that each event's publish made, in that order.
func (s *Log) firstDeliveries(ctx context.Context, events []*webhook.Event) (map[webhook.ID][]wire.DeliveryRef, error) {
	refs := map[webhook.ID][]wire.DeliveryRef{}
	for _, event := range events {
		refs[event.Key] = []wire.DeliveryRef{}
	}
	err := s.db.Read(ctx, "list events' deliveries", db.Bulk(`SELECT d.event_key, d.id, e.id FROM input i JOIN deliveries d ON d.event_key = i.key AND d.replay_of IS NULL AND NOT d.backfilled
		JOIN endpoints e ON e.key = d.endpoint_key`, db.IDs("key", slices.Collect(maps.Keys(refs)), itself)).
		Each(func(scan db.Scanner) error {
			var event, delivery webhook.ID
			var endpointID string
			err := scan(&event, &delivery, &endpointID)
			refs[event] = append(refs[event], wire.DeliveryRef{ID: delivery.String(), EndpointID: endpointID})
			return err
		}))
	for _, list := range refs {
		slices.SortFunc(list, func(a, b wire.DeliveryRef) int { return strings.Compare(a.ID, b.ID) })
	}
	return refs, err
}
