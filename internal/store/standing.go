package store

import (
	"context"
	"fmt"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Standing is the little that asynqmon shows of a delivery.
type Standing struct {
	Status    wire.Status
	Attempts  int
	DueAt     time.Time
	LastError string
}

// Standings returns an entry for each of the deliveries that exists and has not succeeded.
func (s *Store) Standings(ctx context.Context, deliveries []webhook.ID) (map[webhook.ID]Standing, error) {
	standings := make(map[webhook.ID]Standing, len(deliveries))
	err := s.db.read(ctx, bulk(`
		SELECT d.id, d.status, d.attempts, nullif(d.due_at, `+notItsTurnSQL+`), coalesce(d.error_code, '') || ': ' ||
			coalesce(d.error_message, (SELECT error_message FROM attempts a WHERE a.delivery_id = d.id AND a.number = d.attempts), '')
		FROM input i JOIN outstanding d ON d.id = i.id`, ids("id", deliveries, itself)).
		each(func(scan scanner) error {
			var id webhook.ID
			var st Standing
			err := scan(&id, &st.Status, &st.Attempts, &st.DueAt, &st.LastError)
			standings[id] = st
			return err
		}))
	return standings, err
}

// NewestIDs returns the ids of the newest deliveries with a status, over all tenants.
func (s *Store) NewestIDs(ctx context.Context, status wire.Status, limit int) (deliveries []webhook.ID, err error) {
	listing, err := s.selecting(ctx, DeliveryFilter{Tenant: webhook.AllTenants, Status: status}, fmt.Sprintf("ORDER BY ID DESC LIMIT %d", limit))
	if err != nil {
		return nil, err
	}
	err = s.db.browse(ctx, collect(listing, &deliveries))
	return deliveries, err
}
