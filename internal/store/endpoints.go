package store

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"log/slog"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	endpointColumns = "e.key, e.tenant, e.id, e.version, e.sealed, e.format_id, coalesce(f.profile, '(missing)'), f.template"
	selectEndpoints = "SELECT " + endpointColumns + " FROM endpoints e LEFT JOIN formats f ON f.id = e.format_id"
)

// endpointsInto marks an endpoint that cannot be read, so that it holds up no other.
func (s *Config) endpointsInto(st db.Statement, endpoints *[]*webhook.Endpoint) db.Statement {
	return st.Each(func(scan db.Scanner) error {
		e := new(webhook.Endpoint)
		var sealed, template []byte
		var formatID webhook.ID
		var profile string
		if err := scan(&e.Key, &e.Tenant, &e.ID, &e.Version, &sealed, &formatID, &profile, &template); err != nil {
			return err
		}
		e.Format, e.Deleted = s.format(formatID, profile, template), sealed == nil
		*endpoints = append(*endpoints, e)
		if e.Deleted {
			return nil
		}
		document, err := s.sealer.Open(e.Tenant, sealed)
		if err = cmp.Or(err, e.Format.Damage); err == nil {
			err = json.Unmarshal(document, e, webhook.Verbatim)
		}
		if err != nil {
			slog.Error("an endpoint's stored settings cannot be read; its deliveries wait", "tenant", e.Tenant, "endpoint", e.ID, "error", err)
			e.MarkUnreadable()
		}
		return nil
	})
}

func (s *Config) format(id webhook.ID, profile string, template []byte) *webhook.Format {
	format, ok := s.formats.Get(id)
	if !ok {
		if format = webhook.StoredFormat(id, profile, template); format.Damage == nil {
			s.formats.Add(id, format)
		}
	}
	return format
}

// CreateEndpoint stores a new endpoint.
func (s *Config) CreateEndpoint(ctx context.Context, e *webhook.Endpoint, by webhook.Author) error {
	return s.db.Transact(ctx, "create an endpoint", func(run db.Runner) error {
		var count, taken int
		if err := run(ctx, touchTenant(e.Tenant),
			db.Query("SELECT count(*), count(CASE WHEN id = $2 THEN 1 END) FROM endpoints WHERE tenant = $1 AND sealed IS NOT NULL", e.Tenant, e.ID).
				Into(&count, &taken)); err != nil {
			return err
		}
		if taken > 0 {
			return webhook.Conflict("id", "this tenant already has an endpoint %s; edit it, or choose another id", e.ID)
		}
		if count >= webhook.MaxEndpoints {
			return webhook.Invalid("", "a tenant may have %d endpoints; delete one first", webhook.MaxEndpoints)
		}
		return s.saveEndpoint(ctx, run, e, webhook.Snapshot{}, by)
	})
}

// EditEndpoint calls edit on the endpoint's current state, under a lock, and stores the result.
// If edit gives it a DisabledReason, notify says whether a notice is raised.
func (s *Config) EditEndpoint(ctx context.Context, tenant, id string, by webhook.Author, notify bool, edit func(*webhook.Endpoint) error) (*webhook.Endpoint, error) {
	var found []*webhook.Endpoint
	err := s.db.Transact(ctx, "edit an endpoint", func(run db.Runner) error {
		if err := run(ctx, touchTenant(tenant),
			s.endpointsInto(db.Query(selectEndpoints+" WHERE e.tenant = $1 AND e.id = $2 AND e.sealed IS NOT NULL", tenant, id), &found)); err != nil {
			return err
		}
		if len(found) == 0 {
			return webhook.NotFound("endpoint", id)
		}
		e := found[0]
		url := e.Settings.URL
		before, err := e.Snapshot()
		if err != nil {
			return err
		}
		if err := edit(e); e.Unreadable && !e.Deleted {
			return webhook.Conflict("", "%s", webhook.UnreadableReason)
		} else if err != nil {
			return err
		}
		following, err := followingEdit(e, before.Subscription, url, notify)
		if err == nil {
			err = run(ctx, following...)
		}
		if err != nil {
			return err
		}
		return s.saveEndpoint(ctx, run, e, before, by)
	})
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

// followingEdit is what else must change with an endpoint.
func followingEdit(e *webhook.Endpoint, before webhook.Subscription, oldURL string, notify bool) (following []db.Statement, err error) {
	if notify && before.Active && e.DisabledReason != "" {
		following = append(following, insertNotices([]Notice{{Tenant: e.Tenant, Type: webhook.TypeEndpointDisabled, Subject: e.Key}}))
	}
	if e.Settings.URL != oldURL { // it was the old one that asked for a hold
		following = append(following, db.Query("DELETE FROM throttles WHERE endpoint_key = $1", e.Key))
	}
	if webhook.ValueOr(e.Settings.Filter, "") != webhook.ValueOr(before.Filter, "") {
		following = append(following, db.Query("UPDATE filter_errors SET last_error = '' WHERE endpoint_key = $1", e.Key))
	}
	if !e.Deleted {
		return following, nil
	}
	// Nobody can do anything for its dead letters now, and its poll keys would open a new endpoint with this id.
	dismiss, err := insertJob(NewJob(wire.DismissJob, DeliveryFilter{Tenant: e.Tenant, Endpoints: []webhook.ID{e.Key}}))
	return append(following, dismiss, db.Query("DELETE FROM api_keys WHERE tenant = $1 AND endpoint_id = $2", e.Tenant, e.ID)), err
}

// SwitchOff switches an endpoint off for a reason of Recapito's, unless it has been edited since it was judged.
func (s *RunQueue) SwitchOff(ctx context.Context, judged *webhook.Endpoint, reason string, notify bool) (protocol.Notification, error) {
	e, err := s.config.EditEndpoint(ctx, judged.Tenant, judged.ID, webhook.ByRecapito, notify, func(e *webhook.Endpoint) error {
		if e.Key != judged.Key || e.Version != judged.Version {
			return webhook.Conflict("", "the endpoint has been edited")
		}
		e.SetActive(false, reason)
		return nil
	})
	if _, refused := errors.AsType[*webhook.Refusal](err); refused {
		return protocol.Notification{}, nil
	} else if err != nil {
		return protocol.Notification{}, err
	}
	return protocol.Edited(e), nil
}

func (s *Config) saveEndpoint(ctx context.Context, run db.Runner, e *webhook.Endpoint, before webhook.Snapshot, by webhook.Author) error {
	e.Version++
	e.UpdatedAt = time.Now()
	if err := s.addToHistory(ctx, run, e, before, by); err != nil {
		return err
	}
	var sealed any
	if !e.Deleted {
		document, err := json.Marshal(e, webhook.Verbatim)
		if err != nil {
			return err
		}
		sealed = s.sealer.Seal(e.Tenant, document)
	}
	return run(ctx,
		db.Query("INSERT INTO formats (id, endpoint_key, profile, template) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
			e.Format.ID, e.Key, e.Format.Profile.Name, e.Format.Template),
		db.Query(`INSERT INTO endpoints (key, tenant, id, version, format_id, sealed) VALUES ($1, $2, $3, $4, $5, $6)
			ON CONFLICT (key) DO UPDATE SET version = excluded.version, format_id = excluded.format_id, sealed = excluded.sealed`,
			e.Key, e.Tenant, e.ID, e.Version, e.Format.ID, sealed))
}

// EndpointKeys returns the keys of every endpoint, live or deleted, that has had this id.
func (s *Config) EndpointKeys(ctx context.Context, tenant, id string) (keys []webhook.ID, err error) {
	st := db.Query("SELECT key FROM endpoints WHERE tenant = $1 AND id = $2", tenant, id)
	if tenant == webhook.AllTenants {
		st = db.Query("SELECT key FROM endpoints WHERE id = $1", id)
	}
	err = s.db.Browse(ctx, "look up an endpoint", db.Collect(st, &keys))
	return keys, err
}

// EndpointsBefore returns live endpoints of all tenants, or only those whose last attempt failed, newest first.
func (s *Config) EndpointsBefore(ctx context.Context, before webhook.ID, failing bool, limit int) (endpoints []*webhook.Endpoint, err error) {
	from := selectEndpoints
	if failing {
		from += withFailingHealth
	}
	err = s.db.Browse(ctx, "list endpoints", s.endpointsInto(db.Query(from+" WHERE e.key < $1 AND e.sealed IS NOT NULL ORDER BY e.key DESC LIMIT $2", before, limit), &endpoints))
	return endpoints, err
}

const withFailingHealth = " JOIN endpoint_health h ON h.endpoint_key = e.key AND h.failing_since IS NOT NULL"

// FailingEndpoints returns the endpoints whose last attempt failed, the latest to begin first.
func (s *Config) FailingEndpoints(ctx context.Context, tenant string, limit int) (endpoints []*webhook.Endpoint, err error) {
	err = s.db.Browse(ctx, "list failing endpoints", s.endpointsInto(db.Query(selectEndpoints+withFailingHealth+`
		WHERE e.sealed IS NOT NULL AND $1 IN (e.tenant, '*') ORDER BY h.failing_since DESC LIMIT $2`, tenant, limit), &endpoints))
	return endpoints, err
}
