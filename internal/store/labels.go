package store

import (
	"encoding/json/v2"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// labelRow is one label of a delivery or of an event.
type labelRow struct {
	label, tenant string
	id            webhook.ID
}

func appendLabels(rows []labelRow, id webhook.ID, event *webhook.Event) []labelRow {
	for name, value := range event.Labels {
		rows = append(rows, labelRow{name + ":" + value, event.Tenant, id})
	}
	return rows
}

func labelColumns(rows []labelRow) []db.Column {
	return []db.Column{
		db.Texts("label", rows, func(r labelRow) string { return r.label }),
		db.Texts("tenant", rows, func(r labelRow) string { return r.tenant }),
		db.IDs("id", rows, func(r labelRow) webhook.ID { return r.id }),
	}
}

// labelsInto scans an id, a tenant and an event's stored labels. It collects the ids too, unless ids is nil.
func labelsInto(s db.Statement, ids *[]webhook.ID, labels *[]labelRow) db.Statement {
	return s.Each(func(scan db.Scanner) error {
		var id webhook.ID
		var event webhook.Event
		var encoded []byte
		if err := scan(&id, &event.Tenant, &encoded); err != nil {
			return err
		}
		_ = json.Unmarshal(encoded, &event.Labels) // damaged labels must not keep the row, and all after it, for ever
		if *labels = appendLabels(*labels, id, &event); ids != nil {
			*ids = append(*ids, id)
		}
		return nil
	})
}

// labelsOfDelivery is SQL for what labelsInto scans, in a statement on deliveries.
const labelsOfDelivery = "deliveries.id, deliveries.tenant, coalesce((SELECT labels FROM events e WHERE e.tenant = deliveries.tenant AND e.key = deliveries.event_key), '{}')"

func deleteDeliveryLabels(labels []labelRow) db.Statement {
	return db.Bulk("DELETE FROM delivery_labels WHERE (label, tenant, delivery_id) IN (SELECT label, tenant, id FROM input)", labelColumns(labels)...)
}

func deleteEventLabels(labels []labelRow) db.Statement {
	return db.Bulk("DELETE FROM event_labels WHERE (label, tenant, event_key) IN (SELECT label, tenant, id FROM input)", labelColumns(labels)...)
}
