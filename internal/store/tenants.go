package store

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Tenant is a tenant's endpoints and named secrets as they were at Version. It is shared, and never changed.
type Tenant struct {
	ID      string
	Version webhook.ID // zero while nothing is stored for it
	// Revision places Version among the changes in its endpoints' histories.
	Revision  int64
	Endpoints []*webhook.Endpoint
	ByKey     map[webhook.ID]*webhook.Endpoint
	Secrets   map[string]string
	// HasFilters says that matching an event may be costly.
	HasFilters bool
	// expires is set if a row was damaged, since whoever restores it will not change Version.
	expires time.Time
}

// Tenants has a copy of each tenant by its id.
type Tenants map[string]*Tenant

// Versions has the version of each tenant by its id.
type Versions map[string]webhook.ID

const (
	damagedKept = 5 * time.Second
	// tenantsLoadedAtOnce leaves connections for other calls.
	tenantsLoadedAtOnce = 3
)

// cached returns nil if there is no usable copy.
func (s *Config) cached(id string) *Tenant {
	if tenant, ok := s.tenants.Get(id); ok && (tenant.expires.IsZero() || time.Now().Before(tenant.expires)) {
		return tenant
	}
	return nil
}

// TenantsOf returns the events' tenants. Any cached copy will do.
func (s *Config) TenantsOf(ctx context.Context, events []*webhook.Event) (Tenants, error) {
	tenants := Tenants{}
	for _, event := range events {
		if _, seen := tenants[event.Tenant]; !seen {
			tenants[event.Tenant] = s.cached(event.Tenant)
		}
	}
	return tenants, s.loadMissing(ctx, tenants, func(string) string { return "first" })
}

// TenantsAt is TenantAt for several.
func (s *Config) TenantsAt(ctx context.Context, versions Versions) (Tenants, error) {
	tenants := make(Tenants, len(versions))
	for id, version := range versions {
		if tenants[id] = s.cached(id); tenants[id] != nil && tenants[id].Version != version {
			tenants[id] = nil
		}
	}
	return tenants, s.loadMissing(ctx, tenants, func(id string) string { return versions[id].String() })
}

// loadMissing fills the nil entries of tenants.
func (s *Config) loadMissing(ctx context.Context, tenants Tenants, seenVersion func(id string) string) error {
	var missing []string
	for id, tenant := range tenants {
		if tenant == nil {
			missing = append(missing, id)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	loaded := make([]*Tenant, len(missing))
	loads, ctx := errgroup.WithContext(ctx)
	loads.SetLimit(tenantsLoadedAtOnce)
	for i, id := range missing {
		loads.Go(func() (err error) {
			if err = ctx.Err(); err == nil {
				loaded[i], err = s.loadTenant(ctx, id, seenVersion(id))
			}
			return err
		})
	}
	err := loads.Wait()
	for i, id := range missing {
		tenants[id] = loaded[i]
	}
	return err
}

// TenantAt returns a copy no older than version, which the caller has just read from the database.
func (s *Config) TenantAt(ctx context.Context, id string, version webhook.ID) (*Tenant, error) {
	if tenant := s.cached(id); tenant != nil && tenant.Version == version {
		return tenant, nil
	}
	return s.loadTenant(ctx, id, version.String())
}

// Tenant returns an up-to-date copy.
func (s *Config) Tenant(ctx context.Context, id string) (*Tenant, error) {
	var version webhook.ID
	if err := s.db.Read(ctx, "read a tenant's version", db.Query("SELECT version FROM tenants WHERE id = $1", id).Into(&version)); err != nil {
		return nil, err
	}
	return s.TenantAt(ctx, id, version)
}

// loadTenant shares a load only among callers who saw the same version, so none gets an older one.
func (s *Config) loadTenant(ctx context.Context, id, seenVersion string) (*Tenant, error) {
	loaded, err, _ := s.tenantLoads.Do(seenVersion+" "+id, func() (any, error) {
		ctx := context.WithoutCancel(ctx) // others may be waiting for this load
		t := &Tenant{ID: id, ByKey: map[webhook.ID]*webhook.Endpoint{}, Secrets: map[string]string{}}
		var damaged bool
		// The version is read first, so the rest is at least that new.
		err := s.db.Read(ctx, "load a tenant's endpoints",
			db.Query("SELECT version, revision FROM tenants WHERE id = $1", id).Into(&t.Version, &t.Revision),
			s.endpointsInto(db.Query(selectEndpoints+" WHERE e.tenant = $1 AND e.sealed IS NOT NULL ORDER BY e.key", id), &t.Endpoints),
			s.secretsInto(id, t.Secrets, &damaged))
		if err == nil && (damaged || slices.ContainsFunc(t.Endpoints, func(e *webhook.Endpoint) bool { return e.Unreadable })) {
			t.expires, err = time.Now().Add(damagedKept), s.checkKeysOf(ctx, id)
		}
		if err != nil {
			return nil, err
		}
		for _, endpoint := range t.Endpoints {
			t.ByKey[endpoint.Key] = endpoint
			t.HasFilters = t.HasFilters || endpoint.Settings.Filter != nil
		}
		s.tenants.Add(id, t)
		return t, nil
	})
	tenant, _ := loaded.(*Tenant)
	return tenant, err
}

func versionsInto(tenants []string, versions Versions) db.Statement {
	return db.Bulk("SELECT t.id, t.version FROM input i JOIN tenants t ON t.id = i.id", db.Texts("id", tenants, itself)).Each(func(scan db.Scanner) error {
		var id string
		var version webhook.ID
		err := scan(&id, &version)
		versions[id] = version
		return err
	})
}

// outdated gives a row for each of the copies that is not of its tenant's current version.
func outdated(copies []*Tenant) db.Statement {
	return db.Bulk("SELECT 1 FROM input i WHERE (SELECT version FROM tenants WHERE id = i.id) IS DISTINCT FROM i.version",
		db.Texts("id", copies, func(t *Tenant) string { return t.ID }),
		db.IDs("version", copies, func(t *Tenant) webhook.ID { return t.Version }))
}

// touchTenant outdates every cached copy, and locks the tenant's settings until the commit.
func touchTenant(id string) db.Statement {
	return db.Query(`INSERT INTO tenants (id, version, created_at, revision) VALUES ($1, $2, $3, 1)
		ON CONFLICT (id) DO UPDATE SET version = excluded.version, revision = tenants.revision + 1`, id, webhook.NewID(), time.Now())
}

// Tenants lists tenants newest first, from the one after the named cursor.
func (s *Config) Tenants(ctx context.Context, beforeTime time.Time, beforeID string, limit int) ([]wire.Tenant, error) {
	var tenants []wire.Tenant
	err := s.db.Browse(ctx, "list tenants", db.Query(`
		SELECT t.id, t.created_at, (SELECT count(*) FROM endpoints e WHERE e.tenant = t.id AND e.sealed IS NOT NULL)
		FROM tenants t WHERE (t.created_at, t.id) < ($1, $2) ORDER BY t.created_at DESC, t.id DESC LIMIT $3`, beforeTime, beforeID, limit).
		Each(func(scan db.Scanner) error {
			var t wire.Tenant
			err := scan(&t.ID, (*time.Time)(&t.CreatedAt), &t.Endpoints)
			tenants = append(tenants, t)
			return err
		}))
	return tenants, err
}
