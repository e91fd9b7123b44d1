//go:build real

package e2e

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

// These tests meet PostgreSQL as other people have set it up.

func (d *deployment) exec(t *testing.T, script string) {
	t.Helper()
	require.NoError(t, stack.Exec(t.Context(), d.stores["DATABASE_URL"], script))
}

func (d *deployment) setDefault(t *testing.T, setting string) {
	t.Helper()
	d.exec(t, "ALTER DATABASE "+must(url.Parse(d.stores["DATABASE_URL"]))(t).Path[1:]+" SET "+setting)
}

// delivers checks that a new tenant gets a webhook.
func (d *deployment) delivers(t *testing.T) {
	t.Helper()
	tn := d.tenant(t)
	tn.endpoint(newSink(t).URL, `"ordered":true`)
	tn.ends(tn.send(), wire.Succeeded)
}

func TestACrashLosesNothingThoughTheDatabaseDoesNotWaitForTheDisk(t *testing.T) {
	t.Parallel()
	const total = 60
	d := deploySplit(t, 0, nil)
	require.Zero(t, d.Stop())
	d.setDefault(t, "synchronous_commit = off")
	for _, statement := range []string{"ALTER SYSTEM SET wal_writer_delay = '10s'", "SELECT pg_reload_conf()"} {
		d.exec(t, statement)
	}
	require.NoError(t, d.Start())
	tn := d.tenant(t)
	for range total {
		tn.publish("a", "1")
	}
	must(tn.PutSecret(t.Context(), "A", "value"))(t)
	require.NoError(t, d.postgres.Crash())
	require.NoError(t, d.postgres.Start())
	require.Equal(t, total, count(t, d.sql(t), "events"))
	require.Equal(t, 1, count(t, d.sql(t), "secrets"))
}

func TestAStricterCommitIsKept(t *testing.T) {
	t.Parallel()
	d := emptyStores(t)
	d.setDefault(t, "synchronous_commit = remote_apply")
	d.serve(t)
	d.refuse(t, "events", "current_setting('synchronous_commit') <> 'remote_apply'")
	d.delivers(t)
}

func TestOrderedDeliveriesArriveWhateverTheDefaultIsolation(t *testing.T) {
	t.Parallel()
	for _, level := range []string{"repeatable read", "serializable"} {
		const keys, each = 8, 25
		d, s := emptyStores(t), newSink(t)
		d.setDefault(t, "default_transaction_isolation = '"+level+"'")
		d.serve(t)
		d.refuse(t, "attempts", "current_setting('transaction_isolation') <> 'read committed'")
		tn := d.tenant(t)
		endpoint := tn.endpoint(s.URL, `"ordered":true`)
		var publishers sync.WaitGroup
		for key := range keys {
			publishers.Go(func() {
				for range each {
					tn.send(fmt.Sprintf(`"orderingKey":"%d"`, key))
				}
			})
		}
		publishers.Wait()
		tn.drained(endpoint.ID)
		require.Len(t, s.got(), keys*each)
	}
}

func TestAnUpgradeFreesALineThatWasStranded(t *testing.T) {
	t.Parallel()
	d, s := restored(t, "testdata/schema-1.postgres.gz"), newSink(t)
	d.exec(t, `DELETE FROM turns WHERE delivery_id = (SELECT id FROM outstanding WHERE status = 'retrying');
		UPDATE outstanding SET status = 'cancelled', due_at = NULL WHERE status = 'retrying'`)
	d.serve(t, forEver)
	d.tenant(t).as(keptKey, "").patch("kept", `"isActive":true,"url":"`+s.URL+`","auth":null`)
	require.Equal(t, "pending", s.await(1)[0].field("id").String())
}

func TestEveryTableCanBeInAPublication(t *testing.T) {
	t.Parallel()
	for _, d := range []*deployment{emptyStores(t), restored(t, "testdata/schema-1.postgres.gz")} {
		d.exec(t, "CREATE PUBLICATION everything FOR ALL TABLES")
		d.serve(t)
		require.Zero(t, count(t, d.sql(t), "pg_stat_user_tables WHERE relid NOT IN (SELECT conrelid FROM pg_constraint WHERE contype = 'p')"))
		d.delivers(t)
	}
}

func TestAnApplicationsTablesAreLeftAlone(t *testing.T) {
	t.Parallel()
	d := emptyStores(t)
	d.exec(t, `CREATE TABLE schema_migrations (version varchar PRIMARY KEY); INSERT INTO schema_migrations VALUES ('20260101');
		CREATE TABLE events (name text); CREATE TABLE goose_db_version (id serial);
		ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO PUBLIC`)
	report := must(d.sql(t).BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead}))(t) // a long one, which the start must not wait for
	must(report.Exec("SELECT * FROM events"))(t)
	d.serve(t)
	d.delivers(t)
	db := d.sql(t)
	require.Equal(t, 3, count(t, db, "pg_tables WHERE schemaname = 'public'"))
	require.Equal(t, 1, count(t, db, "public.schema_migrations"))
	require.Equal(t, 1, count(t, db, "recapito.events"))
	require.Zero(t, count(t, db, "pg_class WHERE relnamespace = 'recapito'::regnamespace AND relacl IS NOT NULL"))

	for schema, complaint := range map[string]string{"public": "not Recapito's (events, schema_migrations)", "a;b": "lower-case", "Mine": "lower-case"} {
		output, code := runToEnd(t, d.stack, d.stores.With(stack.Settings{"DATABASE_SCHEMA": schema}), "migrate")
		require.Equal(t, 1, code)
		require.Contains(t, output, "RECAPITO_DATABASE_SCHEMA")
		require.Contains(t, output, complaint)
	}
}

func TestDeploymentsInOneDatabaseShareNothing(t *testing.T) {
	t.Parallel()
	old := restored(t, "testdata/schema-1.postgres.gz")
	old.serve(t, forEver)
	old.exec(t, "CREATE SCHEMA by_url")
	require.Zero(t, count(t, old.sql(t), "pg_namespace WHERE nspname = 'recapito'"), "it stays in public")
	database := old.stores["DATABASE_URL"]
	for _, settings := range []stack.Settings{
		{"DATABASE_URL": database, "DATABASE_SCHEMA": "order"}, {"DATABASE_URL": database + "&search_path=by_url"}, {"DATABASE_URL": database, "DATABASE_SCHEMA": "recapito"},
	} {
		other := emptyStores(t)
		other.serve(t, settings)
		require.Empty(t, all(t, other.tenant(t).Tenants(t.Context())))
		other.delivers(t)
	}
	old.delivers(t)
	output, _ := runToEnd(t, old.stack, old.stores, "migrate")
	require.Contains(t, output, "deployments in the schemas public and recapito")
}

func TestTheManualsStepMovesADeploymentOutOfPublic(t *testing.T) {
	t.Parallel()
	d := restored(t, "testdata/schema-1.postgres.gz")
	output, code := runToEnd(t, d.stack, d.stores, "migrate")
	require.Zero(t, code, output)
	d.exec(t, codeBlocks(t, "../docs/postgresql.md", "sql")[0])
	d.serve(t, forEver)
	require.Zero(t, count(t, d.sql(t), "pg_tables WHERE schemaname = 'public'"))
	checkKeptData(d.tenant(t).as(keptKey, ""))
}

// A backup holds a light lock on every table. A migration that queued behind it would hold up every writer.
func TestAMigrationThatMustWaitLetsWritersThrough(t *testing.T) {
	t.Parallel()
	d := restored(t, "testdata/schema-1.postgres.gz")
	db := d.sql(t)
	backup := must(db.Begin())(t)
	must(backup.Exec("LOCK deployment, turns IN ACCESS SHARE MODE"))(t)
	migration := terminal{&tenant{t: t}, d.stack, d.stores}.start("migrate")
	awaitOutput(t, migration, "a migration waits")
	d.exec(t, "UPDATE deployment SET seal = seal; UPDATE turns SET due_at = due_at")
	require.NoError(t, backup.Rollback())
	require.Zero(t, migration.ExitCode(), migration.Output())
}

func TestARoleThatMayNotCreateASchemaIsToldTheCure(t *testing.T) {
	t.Parallel()
	d := emptyStores(t)
	role := "limited_" + strings.ToLower(rand.Text()) // roles are shared by all of a server's databases
	d.exec(t, "CREATE ROLE "+role+" LOGIN")
	limited := stack.Settings{"DATABASE_URL": strings.Replace(d.stores["DATABASE_URL"], "postgres@", role+"@", 1)}
	output, _ := runToEnd(t, d.stack, limited, "migrate")
	require.Contains(t, output, "have it created for this role")
	d.exec(t, "CREATE SCHEMA recapito AUTHORIZATION "+role)
	d.serve(t, limited)
	d.delivers(t)
}
