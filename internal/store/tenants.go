package store

import (
	"context"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const sharedLoadTimeout = 10 * time.Second

// Tenant is a tenant's endpoints and named secrets as they were at Version. It is shared, and never changed.
type Tenant struct {
	ID        string
	Version   webhook.ID // zero while nothing is stored for it
	Endpoints []*webhook.Endpoint
	ByKey     map[webhook.ID]*webhook.Endpoint
	Secrets   map[string]string
}

// CachedTenant returns a copy that may be out of date. Compare its Version before relying on it.
func (s *Store) CachedTenant(ctx context.Context, id string) (*Tenant, error) {
	if tenant, ok := s.tenants.Get(id); ok {
		return tenant, nil
	}
	return s.loadTenant(ctx, id, "first")
}

// TenantAt returns a copy no older than version, which the caller has just read from the database.
func (s *Store) TenantAt(ctx context.Context, id string, version webhook.ID) (*Tenant, error) {
	if tenant, ok := s.tenants.Get(id); ok && tenant.Version == version {
		return tenant, nil
	}
	return s.loadTenant(ctx, id, version.String())
}

// Tenant returns an up-to-date copy.
func (s *Store) Tenant(ctx context.Context, id string) (*Tenant, error) {
	var version webhook.ID
	if err := s.db.read(ctx, query("SELECT version FROM tenants WHERE id = $1", id).into(&version)); err != nil {
		return nil, err
	}
	return s.TenantAt(ctx, id, version)
}

// loadTenant shares a load only among callers who saw the same version, so none gets an older one.
func (s *Store) loadTenant(ctx context.Context, id, seenVersion string) (*Tenant, error) {
	loaded, err, _ := s.tenantLoads.Do(seenVersion+" "+id, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sharedLoadTimeout)
		defer cancel()
		t := &Tenant{ID: id, ByKey: map[webhook.ID]*webhook.Endpoint{}, Secrets: map[string]string{}}
		// The version is read first, so the rest is at least that new.
		err := s.db.read(ctx,
			query("SELECT version FROM tenants WHERE id = $1", id).into(&t.Version),
			s.endpointsInto(query(selectEndpoints+" WHERE e.tenant = $1 AND e.sealed IS NOT NULL ORDER BY e.key", id), &t.Endpoints),
			s.secretsInto(id, t.Secrets))
		if err != nil {
			return nil, err
		}
		for _, endpoint := range t.Endpoints {
			t.ByKey[endpoint.Key] = endpoint
		}
		s.tenants.Add(id, t)
		return t, nil
	})
	tenant, _ := loaded.(*Tenant)
	return tenant, err
}

func versionsInto(tenants []string, versions map[string]webhook.ID) statement {
	return bulk("SELECT t.id, t.version FROM input i JOIN tenants t ON t.id = i.id", texts("id", tenants, itself)).
		each(func(scan scanner) error {
			var id string
			var version webhook.ID
			err := scan(&id, &version)
			versions[id] = version
			return err
		})
}

// outdated gives a row for each of the copies that is not of its tenant's current version.
func outdated(copies []*Tenant) statement {
	return bulk("SELECT 1 FROM input i WHERE (SELECT version FROM tenants WHERE id = i.id) IS DISTINCT FROM i.version",
		texts("id", copies, func(t *Tenant) string { return t.ID }),
		ids("version", copies, func(t *Tenant) webhook.ID { return t.Version }))
}

// touchTenant outdates every cached copy, and locks the tenant's settings until the commit.
func touchTenant(id string) statement {
	return query(`INSERT INTO tenants (id, version, created_at) VALUES ($1, $2, $3)
		ON CONFLICT (id) DO UPDATE SET version = excluded.version`, id, webhook.NewID(), time.Now())
}

// Tenants lists tenants newest first, from the one after the named cursor.
func (s *Store) Tenants(ctx context.Context, beforeTime time.Time, beforeID string, limit int) ([]wire.Tenant, error) {
	var tenants []wire.Tenant
	err := s.db.browse(ctx, query(`
		SELECT t.id, t.created_at, (SELECT count(*) FROM endpoints e WHERE e.tenant = t.id AND e.sealed IS NOT NULL)
		FROM tenants t WHERE (t.created_at, t.id) < ($1, $2) ORDER BY t.created_at DESC, t.id DESC LIMIT $3`, beforeTime, beforeID, limit).
		each(func(scan scanner) error {
			var t wire.Tenant
			err := scan(&t.ID, (*time.Time)(&t.CreatedAt), &t.Endpoints)
			tenants = append(tenants, t)
			return err
		}))
	return tenants, err
}
