package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// addToHistory must follow touchTenant. It adds nothing for an edit that changed nothing.
func addToHistory(ctx context.Context, run db.Runner, e *webhook.Endpoint, before webhook.Snapshot, by webhook.Author) error {
	change, err := before.ChangeTo(e, by)
	if err != nil || len(change.Fields) == 0 && !e.Deleted {
		return err
	}
	encoded, changeErr := json.Marshal(change, webhook.Verbatim)
	subscription, subscriptionErr := json.Marshal(before.Subscription, webhook.Verbatim)
	if err := errors.Join(changeErr, subscriptionErr); err != nil {
		return fmt.Errorf("encode the endpoint's change: %w", err)
	}
	return run(ctx, db.Query("INSERT INTO endpoint_changes (endpoint_key, revision, change, subscription) VALUES ($1, (SELECT revision FROM tenants WHERE id = $2), $3, $4)",
		e.Key, e.Tenant, encoded, subscription))
}

// Change is an entry of an endpoint's history, with its place there.
type Change struct {
	wire.Change
	Revision int64
}

// History lists an endpoint's changes from before a revision, newest first.
func (s *Config) History(ctx context.Context, endpoint webhook.ID, before int64, limit int) (changes []Change, err error) {
	err = s.db.Read(ctx, "read an endpoint's history", db.Query("SELECT revision, change FROM endpoint_changes WHERE endpoint_key = $1 AND revision < $2 ORDER BY revision DESC LIMIT $3",
		endpoint, before, limit).Each(func(scan db.Scanner) error {
		var change Change
		var encoded []byte
		if err := scan(&change.Revision, &encoded); err != nil {
			return err
		}
		err := json.Unmarshal(encoded, &change.Change, webhook.Verbatim)
		changes = append(changes, change)
		return err
	}))
	return changes, err
}

// PastEndpoint is an endpoint as an event found it.
type PastEndpoint struct {
	Key webhook.ID
	ID  string
	webhook.Subscription
}

// EndpointsAt returns the endpoints that an event was matched against, as they were then. The first later change of each has kept that.
func (s *Config) EndpointsAt(ctx context.Context, event *webhook.Event) (endpoints []PastEndpoint, err error) {
	tenant, err := s.Tenant(ctx, event.Tenant) // first, so that any change since is among those read next
	if err != nil {
		return nil, err
	}
	err = s.db.Read(ctx, "read a tenant's past endpoints", db.Query(`SELECT e.key, e.id,
			(SELECT subscription FROM endpoint_changes c WHERE c.endpoint_key = e.key AND c.revision > $2 ORDER BY c.revision LIMIT 1)
		FROM endpoints e WHERE e.tenant = $1 ORDER BY e.key`, event.Tenant, event.Revision).Each(func(scan db.Scanner) error {
		var e PastEndpoint
		var encoded []byte
		err := scan(&e.Key, &e.ID, &encoded)
		if current := tenant.ByKey[e.Key]; err == nil && encoded != nil {
			err = json.Unmarshal(encoded, &e.Subscription, webhook.Verbatim)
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
