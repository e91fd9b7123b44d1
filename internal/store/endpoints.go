package store

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const (
	endpointColumns = "e.key, e.tenant, e.id, e.version, e.sealed, f.id, f.profile, f.template"
	selectEndpoints = "SELECT " + endpointColumns + " FROM endpoints e JOIN formats f ON f.id = e.format_id"
)

func (s *Store) endpointsInto(st statement, endpoints *[]*webhook.Endpoint) statement {
	return st.each(func(scan scanner) (err error) {
		e := new(webhook.Endpoint)
		var sealed, template []byte
		var formatID webhook.ID
		var profile string
		if err := scan(&e.Key, &e.Tenant, &e.ID, &e.Version, &sealed, &formatID, &profile, &template); err != nil {
			return err
		}
		if e.Format, err = s.format(formatID, profile, template); err != nil {
			return err
		}
		*endpoints = append(*endpoints, e)
		if e.Deleted = sealed == nil; e.Deleted {
			return nil
		}
		document, err := s.sealer.open(e.Tenant, sealed)
		if err != nil {
			return err
		}
		return json.Unmarshal(document, e, webhook.Verbatim)
	})
}

func (s *Store) format(id webhook.ID, profile string, template []byte) (*webhook.Format, error) {
	if format, ok := s.formats.Get(id); ok {
		return format, nil
	}
	format, err := webhook.NewFormat(id, profile, template)
	if err == nil {
		s.formats.Add(id, format)
	}
	return format, err
}

// CreateEndpoint stores a new endpoint.
func (s *Store) CreateEndpoint(ctx context.Context, e *webhook.Endpoint) error {
	return s.db.transact(ctx, func(run runner) error {
		var count, taken int
		if err := run(ctx, touchTenant(e.Tenant),
			query("SELECT count(*), count(CASE WHEN id = $2 THEN 1 END) FROM endpoints WHERE tenant = $1 AND sealed IS NOT NULL", e.Tenant, e.ID).
				into(&count, &taken)); err != nil {
			return err
		}
		if taken > 0 {
			return webhook.Conflict("id", "this tenant already has an endpoint %s; edit it, or choose another id", e.ID)
		}
		if count >= webhook.MaxEndpoints {
			return webhook.Invalid("", "a tenant may have %d endpoints; delete one first", webhook.MaxEndpoints)
		}
		return s.saveEndpoint(ctx, run, e)
	})
}

// EditEndpoint calls edit on the endpoint's current state, under a lock, and stores the result.
// If edit gives it a DisabledReason, notify says whether a notice is raised.
func (s *Store) EditEndpoint(ctx context.Context, tenant, id string, notify bool, edit func(*webhook.Endpoint) error) (*webhook.Endpoint, error) {
	var found []*webhook.Endpoint
	err := s.db.transact(ctx, func(run runner) error {
		if err := run(ctx, touchTenant(tenant),
			s.endpointsInto(query(selectEndpoints+" WHERE e.tenant = $1 AND e.id = $2 AND e.sealed IS NOT NULL", tenant, id), &found)); err != nil {
			return err
		}
		if len(found) == 0 {
			return webhook.NotFound("endpoint", id)
		}
		e := found[0]
		wasActive := e.Active()
		if err := edit(e); err != nil {
			return err
		}
		if notify && wasActive && e.DisabledReason != "" {
			if err := run(ctx, query("INSERT INTO notices (id, tenant, type, subject) VALUES ($1, $2, $3, $4)",
				webhook.NewID(), tenant, webhook.TypeEndpointDisabled, e.Key)); err != nil {
				return err
			}
		}
		return s.saveEndpoint(ctx, run, e)
	})
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

// SwitchOff switches an endpoint off for a reason of Recapito's, unless it has been edited since it was judged.
func (s *Store) SwitchOff(ctx context.Context, judged *webhook.Endpoint, reason string, notify bool) (protocol.Notification, error) {
	e, err := s.EditEndpoint(ctx, judged.Tenant, judged.ID, notify, func(e *webhook.Endpoint) error {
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

func (s *Store) saveEndpoint(ctx context.Context, run runner, e *webhook.Endpoint) error {
	e.Version++
	e.UpdatedAt = time.Now()
	var sealed any
	if !e.Deleted {
		document, err := json.Marshal(e, webhook.Verbatim)
		if err != nil {
			return err
		}
		sealed = s.sealer.seal(e.Tenant, document)
	}
	return run(ctx,
		query("INSERT INTO formats (id, endpoint_key, profile, template) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
			e.Format.ID, e.Key, e.Format.Profile.Name, e.Format.Template),
		query(`INSERT INTO endpoints (key, tenant, id, version, format_id, sealed) VALUES ($1, $2, $3, $4, $5, $6)
			ON CONFLICT (key) DO UPDATE SET version = excluded.version, format_id = excluded.format_id, sealed = excluded.sealed`,
			e.Key, e.Tenant, e.ID, e.Version, e.Format.ID, sealed))
}

// EndpointKeys returns the keys of every endpoint, live or deleted, that has had this id.
func (s *Store) EndpointKeys(ctx context.Context, tenant, id string) (keys []webhook.ID, err error) {
	st := query("SELECT key FROM endpoints WHERE tenant = $1 AND id = $2", tenant, id)
	if tenant == webhook.AllTenants {
		st = query("SELECT key FROM endpoints WHERE id = $1", id)
	}
	err = s.db.browse(ctx, collect(st, &keys))
	return keys, err
}
