//go:build real

package e2e

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

func TestAPoolerWithoutTheSettingIsToldTheCure(t *testing.T) {
	t.Parallel()
	d := newSplit(t)
	_, err := d.stack.Recapito(binary, "serve", d.stores.With(stack.Settings{"DATABASE_URL": d.databaseAt(must(d.postgres.Pooler())(t).Address)}))
	require.ErrorContains(t, err, "default_query_exec_mode=cache_describe")
}

func TestARedisThatCannotWorkIsRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	second := stack.Settings{"DATABASE_URL": must(postgres.NewDatabase())(t), "REDIS_URL": d.stores["REDIS_URL"]}
	_, err := d.stack.Recapito(binary, "serve", second)
	require.ErrorContains(t, err, "another deployment")

	noChannels := must(d.stack.Redis("--user", "app", "on", ">right", "~*", "resetchannels", "+@all"))(t)
	_, err = d.stack.Recapito(binary, "serve", second.With(stack.Settings{"REDIS_URL": "redis://app:right@" + noChannels.Address}))
	require.ErrorContains(t, err, "may not use channels")

	d.Kill()
	d.Server = must(d.stack.Recapito(binary, "serve", second))(t)
	d.delivers(t)
}

func TestARoleThatMayOnlyReadAndWriteRuns(t *testing.T) {
	t.Parallel()
	d, role := emptyStores(t), "app_"+strings.ToLower(rand.Text())
	output, code := runToEnd(t, d.stack, d.stores, "migrate")
	require.Zero(t, code, output)
	d.exec(t, strings.ReplaceAll(`CREATE ROLE app LOGIN; GRANT USAGE ON SCHEMA recapito TO app;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA recapito TO app`, " app", " "+role))
	d.serve(t, stack.Settings{"DATABASE_URL": strings.Replace(d.stores["DATABASE_URL"], "postgres@", role+"@", 1)})
	d.delivers(t)
	require.NotContains(t, d.Output(), "level=WARN msg=\"could not")
}

func TestAPauseOutlastsARedisWipe(t *testing.T) {
	t.Parallel()
	d, s := deploySplit(t, 2, nil), newSink(t)
	tn := d.tenant(t)
	tn.endpoint(s.URL)
	tn.call("POST", queueAPI+":pause", "").is(204)
	id := tn.send()
	tn.inTab("pending", id, 0)
	must(d.Redis.Do("FLUSHALL"))(t)
	d.awaitLog(t, "the queue is being rebuilt")
	tn.inTab("pending", id, 0)
	require.Empty(t, s.got())
	tn.call("POST", queueAPI+":resume", "").is(204)
	tn.ends(id, wire.Succeeded)
}

func TestTheRateHoldsAfterTheOnlyWorkerWasAway(t *testing.T) {
	t.Parallel()
	d, s := deploySplit(t, 1, nil), newSink(t)
	tn := d.tenant(t)
	tn.endpoint(s.URL, `"rateLimit":5`)
	require.Zero(t, d.workers[0].Stop())
	tn.flood(30)
	tn.awaitReadiness("stalled", "no worker is running")
	require.NoError(t, d.workers[0].Start())
	hits := s.await(30)
	require.Greater(t, hits[29].at.Sub(hits[0].at), 5*time.Second)
	tn.awaitReadiness("ok", "")
}

func TestDeletingEndpointsBesideOtherWritesNeverDeadlocks(t *testing.T) {
	t.Parallel()
	d, s := deploySplit(t, 2, nil), failingSink(t, 500)
	var tenants sync.WaitGroup
	for range 3 {
		tn := d.tenant(t)
		tenants.Go(func() {
			for range 6 {
				endpoint := tn.endpoint(s.URL, manyQuickRetries)
				tn.flood(600)
				var pressing sync.WaitGroup
				for i, id := range idsOf(tn.log(wire.DeliveryQuery{EndpointID: endpoint.ID}))[:20] {
					pressing.Go(func() {
						assert.Less(t, tn.call("POST", "/webhooks/deliveries/"+id+[]string{"/cancel", "/retry"}[i%2], "").status, 500)
					})
				}
				assert.NoError(t, tn.DeleteEndpoint(t.Context(), endpoint.ID))
				pressing.Wait()
			}
		})
	}
	tenants.Wait()
	db := d.sql(t)
	eventually(t, "every delivery to end", func() bool { return count(t, db, "outstanding WHERE due_at IS NOT NULL") == 0 })
	require.NotContains(t, d.logs(), "deadlock")
}

func TestAPublishThatWasAbandonedWhileCommitsStalledIsNotStored(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	tn, db := d.tenant(t), d.sql(t)
	tn.publish("first", "1")
	tn.publish("second", "1") // the first made the tenant, which outdated its cached copy
	lock := must(db.Begin())(t)
	must(lock.Exec("LOCK events"))(t)
	for range 10 {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		_, err := tn.Publish(ctx, wire.NewEvent{Type: "abandoned", Data: []byte("1")})
		require.Error(t, err)
		cancel()
	}
	time.Sleep(500 * time.Millisecond) // for the server to see the last one go
	require.NoError(t, lock.Rollback())
	tn.publish("last", "1")
	require.LessOrEqual(t, count(t, db, "events WHERE type = 'abandoned'"), 1, "only the one whose commit had begun")
}
