package store

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"log/slog"
	"time"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// storedChange is sealed, as the settings that it repeats are.
type storedChange struct {
	Change wire.Change `json:"change"`
	// Before is which events the endpoint wanted until then.
	Before webhook.Subscription `json:"before"`
}

// addToHistory must follow touchTenant. It adds nothing for an edit that changed nothing.
func (s *Config) addToHistory(ctx context.Context, run db.Runner, e *webhook.Endpoint, before webhook.Snapshot, by webhook.Author) error {
	change, err := before.ChangeTo(e, by)
	if err != nil || len(change.Fields) == 0 && !e.Deleted {
		return err
	}
	document, err := json.Marshal(storedChange{change, before.Subscription}, webhook.Verbatim)
	if err != nil {
		return fmt.Errorf("encode the endpoint's change: %w", err)
	}
	return run(ctx, db.Query("INSERT INTO endpoint_changes (tenant, revision, endpoint_key, sealed) VALUES ($1, (SELECT revision FROM tenants WHERE id = $1), $2, $3)",
		e.Tenant, e.Key, s.sealer.Seal(e.Tenant, document)))
}

// openChange reports false for a damaged row, which must not hide the others.
func (s *Config) openChange(tenant string, sealed []byte) (stored storedChange, ok bool) {
	document, err := s.sealer.Open(tenant, sealed)
	if err == nil {
		err = json.Unmarshal(document, &stored, webhook.Verbatim)
	}
	if err != nil {
		slog.Error("an entry of an endpoint's history cannot be read, and is left out", "tenant", tenant, "error", err)
	}
	return stored, err == nil
}

// Change is an entry of an endpoint's history, with its place there.
type Change struct {
	wire.Change
	Revision int64
}

// History lists an endpoint's changes from before a revision, newest first.
func (s *Config) History(ctx context.Context, endpoint webhook.ID, before int64, limit int) (changes []Change, err error) {
	err = s.db.Read(ctx, "read an endpoint's history", db.Query(
		"SELECT tenant, revision, sealed FROM endpoint_changes WHERE endpoint_key = $1 AND revision < $2 ORDER BY revision DESC LIMIT $3", endpoint, before, limit).
		Each(func(scan db.Scanner) error {
			var tenant string
			var revision int64
			var sealed []byte
			if err := scan(&tenant, &revision, &sealed); err != nil {
				return err
			}
			if stored, ok := s.openChange(tenant, sealed); ok {
				changes = append(changes, Change{stored.Change, revision})
			}
			return nil
		}))
	return changes, err
}

// PastEndpoint is an endpoint as an event found it.
type PastEndpoint struct {
	Key     webhook.ID
	ID      string
	Deleted bool // since
	webhook.Subscription
}

// EndpointsAt returns the endpoints that an event was matched against, as they were then. The first later change of each has kept that.
func (s *Config) EndpointsAt(ctx context.Context, event *webhook.Event) (endpoints []PastEndpoint, err error) {
	tenant, err := s.Tenant(ctx, event.Tenant) // first, so that any change since is among those read next
	if err != nil {
		return nil, err
	}
	err = s.db.Read(ctx, "read a tenant's past endpoints", db.Query(`SELECT e.key, e.id, e.sealed IS NULL,
			(SELECT sealed FROM endpoint_changes c WHERE c.endpoint_key = e.key AND c.revision > $2 ORDER BY c.revision LIMIT 1)
		FROM endpoints e WHERE e.tenant = $1 ORDER BY e.key`, event.Tenant, event.Revision).Each(func(scan db.Scanner) error {
		var e PastEndpoint
		var sealed []byte
		err := scan(&e.Key, &e.ID, &e.Deleted, &sealed)
		if current := tenant.ByKey[e.Key]; err == nil && sealed != nil {
			stored, _ := s.openChange(event.Tenant, sealed)
			e.Subscription = stored.Before
		} else if current != nil {
			e.Subscription = current.Subscription()
		}
		// Revision 0 covers all the time before there were histories, so there only the clock can tell.
		if known := event.Revision > 0 || !e.Since.Truncate(time.Millisecond).After(event.Key.Time()); known && len(e.Events) > 0 {
			endpoints = append(endpoints, e)
		}
		return err
	}))
	return endpoints, err
}
