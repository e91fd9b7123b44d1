package api

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"slices"
	"strings"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/queue"
	"github.com/recapito-dev/recapito/wire"
)

// taskRow is a task as asynqmon shows it.
type taskRow struct {
	ID            string         `json:"id"`
	Type          string         `json:"type"`
	Payload       string         `json:"payload"`
	MaxRetry      int            `json:"max_retry"`
	Retried       int            `json:"retried"`
	LastError     string         `json:"error_message"`
	LastFailedAt  string         `json:"last_failed_at,omitzero"`
	NextProcessAt string         `json:"next_process_at,omitzero"`
	Rest          jsontext.Value `json:",embed"`

	isOurs bool
	// delivery is the first that it names.
	delivery wire.Delivery
}

// shownDelivery is what a row says of a delivery, in place of the task's own payload.
type shownDelivery struct {
	Tenant   string `json:"tenant"`
	Type     string `json:"type"`
	Endpoint string `json:"endpoint"`
	Delivery string `json:"delivery"`
}

// shownOfMany is how many of a task's deliveries its row names.
const shownOfMany = 3

// taskID undoes what describeTasks does to an id.
func taskID(shown string) string {
	if id, ok := webhook.ParseID(shown); ok {
		return id.String()
	}
	return shown
}

// describeTasks fills in the rows from the deliveries that they name. It leaves alone a task that is not Recapito's.
func (m *monitor) describeTasks(ctx context.Context, rows []*taskRow) error {
	named := make([][]protocol.AttemptID, len(rows))
	var ids []webhook.ID
	for i, row := range rows {
		named[i] = queue.PayloadDeliveries([]byte(row.Payload))
		for _, attempt := range named[i][:min(len(named[i]), shownOfMany)] {
			ids = append(ids, attempt.Delivery)
		}
	}
	slices.SortFunc(ids, webhook.ID.Compare)
	found, err := m.service.DeliveriesByID(ctx, slices.Compact(ids))
	if err != nil {
		return err
	}
	byID := map[string]service.DeliveryInQueue{}
	for _, d := range found {
		byID[d.ID] = d
	}
	for i, row := range rows {
		var deliveries []service.DeliveryInQueue
		for _, attempt := range named[i][:min(len(named[i]), shownOfMany)] {
			if d, exists := byID[attempt.Delivery.String()]; exists {
				deliveries = append(deliveries, d)
			}
		}
		if row.isOurs = len(named[i]) > 0; len(deliveries) > 0 {
			err = cmp.Or(err, row.describe(deliveries, len(named[i])))
		}
	}
	return err
}

func (row *taskRow) describe(deliveries []service.DeliveryInQueue, count int) (err error) {
	d := deliveries[0]
	// asynqmon cuts an id at its first dash, and ids that were made within a minute begin alike.
	row.ID = strings.ReplaceAll(row.ID, "-", "")
	row.delivery, row.Retried, row.MaxRetry = d.Delivery, d.Attempt, d.MaxRetries
	if d.ErrorCode != nil {
		row.LastError = fmt.Sprintf("%s: %s", *d.ErrorCode, webhook.ValueOr(d.ErrorMessage, ""))
	}
	if row.LastFailedAt != "" {
		row.LastFailedAt = cmp.Or(d.FailedAt, d.CreatedAt).String()
	}
	if row.NextProcessAt != "" && !d.NextAttemptAt.IsZero() {
		row.NextProcessAt = d.NextAttemptAt.String()
	}
	shown := make([]shownDelivery, len(deliveries))
	for i, d := range deliveries {
		shown[i] = shownDelivery{d.TenantID, d.Event, d.EndpointID, d.ID}
	}
	var payload []byte
	if count == 1 {
		payload, err = json.Marshal(shown[0])
	} else {
		payload, err = json.Marshal(struct {
			Deliveries int             `json:"deliveries"`
			First      []shownDelivery `json:"first"`
		}{count, shown})
	}
	row.Payload = string(payload)
	return err
}
