package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

const otherEncryptionKey = "YW5vdGhlciBrZXkgb2YgdGhpcnR5LXR3byBieXRlcy4="

// runToEnd returns what a command printed, and its exit code.
func runToEnd(t *testing.T, s *stack.Stack, settings stack.Settings, args ...string) (string, int) {
	t.Helper()
	cmd := exec.Command(binary, args...)
	cmd.Env = settings.Environment()
	process := must(s.Start(cmd))(t)
	code := process.ExitCode()
	return process.Output(), code
}

func TestABadSettingStopsTheStartByName(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	for _, setting := range []string{
		"ADMIN_KEY=short", "ENCRYPTION_KEY=c2hvcnQ=", "DECRYPTION_KEYS=x", "DATABASE_URL=mysql://x", "REDIS_URL=localhost:6379", "REDIS_URL=redis://:pass%word@127.0.0.1:1",
		"ALLOW_NETWORKS=10.0.0.0/33", "ALLOW_HTTP=maybe", "CONCURRENCY=0", "CONCURRENCY=many", "RETENTION=30 days", "RETENTION=0s", "DEAD_LETTER_RETENTION=-1h",
		"PROXY=127.0.0.1:3128", "PROXY=socks5h://127.0.0.1", "PROXY=http://a:pass%word@127.0.0.1:1", "PROXY=http://127.0.0.1:70000", "PROXY=http://127.0.0.1/proxy.pac",
		"DISABLE_AFTER=soon", "PUBLIC_URL=example.com", "LISTEN=8080", "LISTEN=" + strings.TrimPrefix(shared.URL, "http://"), "LOG_LEVEL=loud", "LOG_FORMAT=xml",
		"DATA_DIR=" + binary, "DATABASE_SCHEMA=webhooks", "ADMIN_KEY_FILE=missing", "ENCRYPTION_KEY_FILE=" + os.DevNull, "REDIS_URL_FILE=.", "DATABASE_URL_FILE=" + binary,
	} {
		name, value, _ := strings.Cut(setting, "=")
		output, code := runToEnd(t, s, stack.Settings{"LISTEN": stack.FreeAddress()}.With(stack.Settings{name: value}), "serve")
		require.NotZero(t, code, setting)
		require.Contains(t, output, "RECAPITO_"+name, setting)
		require.NotContains(t, output, "pass%word")
	}
	for _, role := range []string{"api", "worker"} {
		output, code := runToEnd(t, s, nil, role)
		require.Equal(t, 1, code)
		require.Contains(t, output, "needs PostgreSQL and Redis")
	}
}

func TestServeNeedsNoSettings(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	server := must(s.Recapito(binary, "serve", stack.Settings{"ADMIN_KEY": "", "ENCRYPTION_KEY": "", "DEV": ""}))(t)
	for _, name := range []string{"admin.key", "encryption.key", "recapito.db"} {
		require.Equal(t, os.FileMode(0o600), must(os.Stat(filepath.Join(s.Dir, "recapito-data", name)))(t).Mode(), name)
	}
	key := strings.TrimSpace(string(must(os.ReadFile(filepath.Join(s.Dir, "recapito-data", "admin.key")))(t)))
	tn := (&deployment{Server: server}).tenant(t).as(key, "acme")
	must(tn.PutSecret(t.Context(), "A", "value"))(t)
	require.Contains(t, server.Output(), server.URL+"/console/")
	require.NotContains(t, server.Output(), key)

	output, code := runToEnd(t, s, stack.Settings{"LISTEN": stack.FreeAddress()}, "serve")
	require.Equal(t, 1, code)
	require.Contains(t, output, "another recapito is using")

	require.Zero(t, server.Stop())
	require.NoError(t, server.Start())
	require.Len(t, all(t, tn.Secrets(t.Context())), 1)
}

func TestKillAndRestartLoseNothing(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	held, failing := heldSink(t), failingSink(t, 500)
	inFlight, retrying, dead := d.tenant(t), d.tenant(t), d.tenant(t)
	endpoint := inFlight.endpoint(held.URL, oneAttempt, longTimeout, `"maxConcurrency":10`)
	retrying.endpoint(failing.URL, longWait)
	dead.endpoint(failing.URL, oneAttempt)
	waiting, letter := retrying.attempted(retrying.send(), 1), dead.ends(dead.send(), wire.DeadLetter)
	inFlight.flood(100)
	held.await(10)

	d.Kill()
	held.open()
	require.NoError(t, d.Start())
	inFlight.drained(endpoint.ID)
	require.Len(t, inFlight.log(wire.DeliveryQuery{Status: wire.Succeeded}), 100, "a killed last attempt is made again")
	require.Len(t, held.got(), 110, "only those in flight are doubled")
	require.Equal(t, waiting, retrying.delivery(waiting.ID))
	require.Equal(t, letter, dead.delivery(letter.ID))
	retrying.inTab("retry", waiting.ID, 1)
	dead.inTab("archived", letter.ID, 0)
}

func TestShutdownFinishesAttemptsOrHandsThemBack(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	slow, stuck := heldSink(t), heldSink(t)
	tn := d.tenant(t)
	tn.endpoint(slow.URL, oneAttempt, longTimeout)
	tn.endpoint(stuck.URL, oneAttempt, longTimeout)
	deliveries := tn.publish("a", "1").Deliveries
	slow.await(1)
	stuck.await(1)

	defer time.AfterFunc(time.Second, slow.open).Stop()
	require.Zero(t, d.Stop())
	stuck.open()
	require.NoError(t, d.Start())
	for _, ref := range deliveries {
		require.Equal(t, 1, tn.ends(ref.ID, wire.Succeeded).Attempt)
	}
	require.Len(t, slow.got(), 1)
	require.Len(t, stuck.got(), 2)
	require.NotContains(t, d.logs(), "a worker died")
}

// The receiver kills the worker whenever one event comes. The others are slow enough to be in flight at each death.
func TestOnlyTheDeliveryThatKillsItsWorkerIsADeadLetter(t *testing.T) {
	t.Parallel()
	const total, deadly = 30, "7"
	d, deaths := deploy(t, nil), make(chan struct{}, 100)
	s := newSink(t, func(_ http.ResponseWriter, h hit) {
		wait := 500 * time.Millisecond
		if h.field("data").Raw == deadly {
			wait = patience
			deaths <- struct{}{}
		}
		select {
		case <-time.After(wait):
		case <-h.Context().Done():
		}
	})
	tn, db := d.tenant(t), d.sql(t)
	endpoint := tn.endpoint(s.URL, longTimeout, oneAttempt)
	tn.flood(total)
	for range 10 {
		eventually(t, "the deadly event", func() bool { return len(deaths) > 0 })
		<-deaths
		d.Kill()
		must(db.Exec("DELETE FROM workers"))(t) // without the wait for its heartbeat to lapse
		require.NoError(t, d.Start())
	}
	tn.drained(endpoint.ID)
	dead := tn.log(wire.DeliveryQuery{Status: wire.DeadLetter})
	require.Equal(t, 1, len(dead))
	require.Contains(t, string(dead[0].Payload), `"data":`+deadly+"}")
	require.Equal(t, wire.Internal, *dead[0].ErrorCode)
	require.Len(t, tn.log(wire.DeliveryQuery{Status: wire.Succeeded}), total-1)
	require.Empty(t, deaths)
}

func TestACleanStopIsNoDeath(t *testing.T) {
	t.Parallel()
	d, s := deploy(t, nil), heldSink(t)
	tn := d.tenant(t)
	tn.endpoint(s.URL, longTimeout)
	id := tn.send()
	s.await(1)
	must(d.sql(t).Exec("UPDATE outstanding SET crashes = 9"))(t)
	for sent := 2; sent <= 3; sent++ {
		require.Zero(t, d.Stop())
		require.NoError(t, d.Start())
		s.await(sent)
	}
	s.open()
	tn.ends(id, wire.Succeeded)
}

func TestTheEncryptionKeyIsCheckedAndCanBeRotated(t *testing.T) {
	t.Parallel()
	d, s := deploy(t, nil), newSink(t)
	tn := d.tenant(t)
	must(tn.PutSecret(t.Context(), "A", "value"))(t)
	endpoint := tn.endpoint(s.URL, `"headers":{"X-A":"{{secret.A}}"}`)
	require.Zero(t, d.Stop())

	d.Settings["ENCRYPTION_KEY"] = otherEncryptionKey
	require.ErrorContains(t, d.Start(), "RECAPITO_ENCRYPTION_KEY")
	output, code := runToEnd(t, d.stack, d.Settings.With(stack.Settings{"DECRYPTION_KEYS": stack.EncryptionKey}), "reseal")
	require.Zero(t, code, output)
	require.Contains(t, output, "Resealed 3")

	require.NoError(t, d.Start())
	require.Len(t, all(t, tn.History(t.Context(), endpoint.ID)), 1)
	tn.send()
	require.Equal(t, "value", s.await(1)[0].Header.Get("X-A"))
	require.NoError(t, verifies(s.got()[0], endpoint.Secret))
}

func TestANewerSchemaIsRefusedByName(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	require.Zero(t, d.Stop())
	output, code := runToEnd(t, d.stack, d.stores, "migrate")
	require.Zero(t, code, output)
	must(d.sql(t).Exec("INSERT INTO schema_migrations (version) VALUES (999)"))(t)
	require.ErrorContains(t, d.Start(), "schema version 999")
}

func TestRetention(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"RETENTION": "3s", "DEAD_LETTER_RETENTION": "1h"})
	old, dead, retrying, stalled := d.tenant(t), d.tenant(t), d.tenant(t), d.tenant(t)
	failing := failingSink(t, 500)
	dead.endpoint(failing.URL, oneAttempt)
	retrying.endpoint(failing.URL, longWait)
	stalled.endpoint(failing.URL, longWait, `"ordered":true`)
	letter, waiting := dead.send(), retrying.send()
	stalled.send()
	neverItsTurn := stalled.send()
	old.endpoint(newSink(t).URL)
	first := old.publish("a", "1", `"idempotencyKey":"k"`)
	old.flood(600, func(_ int, e *wire.NewEvent) { e.Labels = map[string]string{"a": "b"} })
	// The client gave those keys, which protect them for a day.
	must(d.sql(t).Exec("UPDATE events SET idempotency_key = NULL WHERE labels IS NOT NULL"))(t)

	expired := stalled.ends(neverItsTurn, wire.DeadLetter)
	require.Equal(t, wire.Expired, *expired.ErrorCode)
	require.Zero(t, expired.Attempt)
	eventually(t, "the old events to go", func() bool {
		return len(all(t, old.Events(t.Context()))) == 1+len(old.log(wire.DeliveryQuery{Status: wire.DeadLetter}))
	})
	require.Equal(t, first, old.publish("a", "1", `"idempotencyKey":"k"`))
	require.Equal(t, wire.DeadLetter, dead.delivery(letter).Status)
	late := dead.endpoint(unusedURL)
	require.Zero(t, dead.finish(dead.Backfill(t.Context(), late.ID, wire.Backfill{Since: wire.Time(time.Unix(0, 0))})).Done, "past the retention")
	require.Equal(t, wire.Retrying, retrying.delivery(waiting).Status)
	db := d.sql(t)
	require.Zero(t, count(t, db, "attempts WHERE delivery_id NOT IN (SELECT id FROM deliveries)"))
	require.Zero(t, count(t, db, "delivery_labels WHERE delivery_id NOT IN (SELECT id FROM deliveries)"))
}

func TestAProcessWithDefaultSettingsKeepsWhatAnotherWasToldToKeep(t *testing.T) {
	t.Parallel()
	d := deploy(t, forEver)
	tn, db := d.tenant(t), d.sql(t)
	tn.publish("a", "1")
	require.Zero(t, d.Stop())
	must(db.Exec("UPDATE events SET key = " + map[string]string{"sqlite": "x", "postgres": ""}[storeName] + "'01500000000070008000000000000000'"))(t) // made in 2015
	// An expired key is the last thing that a round of retention removes.
	retentionRuns := func(settings stack.Settings) {
		d.serve(t, settings)
		tn.at(d).withScopes(wire.ScopeRead)
		require.Zero(t, d.Stop())
		must(db.Exec("UPDATE api_keys SET expires_at = 1"))(t)
		require.NoError(t, d.Start())
		eventually(t, "a round of retention", func() bool { return count(t, db, "api_keys") == 0 })
		require.Zero(t, d.Stop())
	}
	retentionRuns(nil)
	require.Equal(t, 1, count(t, db, "events"))
	retentionRuns(stack.Settings{"RETENTION": "720h"})
	require.Zero(t, count(t, db, "events"))
}

// refuse makes the database refuse some inserts, until the function that it returns is called.
func (d *deployment) refuse(t *testing.T, table, condition string) (mend func()) {
	db := d.sql(t)
	create, drop := "CREATE TRIGGER refuse BEFORE INSERT ON "+table+" WHEN "+condition+" BEGIN SELECT RAISE(ABORT, 'refused'); END", "DROP TRIGGER refuse"
	if storeName == "postgres" {
		create = "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''refused''; END';" +
			"CREATE TRIGGER refuse BEFORE INSERT ON " + table + " FOR EACH ROW WHEN (" + condition + ") EXECUTE FUNCTION refuse()"
		drop += " ON " + table
	}
	must(db.Exec(create))(t)
	return func() { must(db.Exec(drop))(t) }
}

func TestOneBadRowFailsOnlyItsOwnRequest(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	tn := d.tenant(t)
	d.refuse(t, "events", "NEW.type = 'bad'")
	var publishers sync.WaitGroup
	for i := range 60 {
		publishers.Go(func() {
			event := wire.NewEvent{Type: []string{"good", "good", "bad"}[i%3], Data: []byte("1")}
			_, err := tn.Publish(t.Context(), event)
			assert.Equal(t, event.Type == "bad", err != nil, "%s: %v", event.Type, err)
		})
	}
	publishers.Wait()
	require.Len(t, all(t, tn.Events(t.Context())), 40)
}

func TestAnAnswerThatCannotBeRecordedIsNotAskedForAgain(t *testing.T) {
	t.Parallel()
	d, s := deploy(t, nil), newSink(t)
	tn, other := d.tenant(t), d.tenant(t)
	tn.endpoint(s.URL + "/unlucky")
	other.endpoint(newSink(t).URL)
	mend := d.refuse(t, "attempts", "NEW.url LIKE '%/unlucky'")
	id := tn.send()
	eventually(t, "the record to fail", func() bool { return strings.Contains(d.Output(), "could not record") })
	other.ends(other.send(), wire.Succeeded)
	time.Sleep(4 * time.Second) // some sweeps, and checks of the rescuer
	mend()
	require.Equal(t, 1, tn.ends(id, wire.Succeeded).Attempt)
	require.Len(t, s.got(), 1)
}

func TestAnEventsDataIsStoredOnce(t *testing.T) {
	t.Parallel()
	const endpoints = 100
	d, s := deploy(t, nil), newSink(t)
	tn := d.tenant(t)
	for range endpoints {
		tn.endpoint(s.URL)
	}
	noise := make([]byte, 750_000)
	rand.Read(noise)
	tn.publish("a", `"`+base64.StdEncoding.EncodeToString(noise)+`"`)
	s.await(endpoints)
	require.Less(t, len(d.dump(t)), 20<<20)
	require.LessOrEqual(t, s.mostAtOnce(), 32, "a tenant has half of a worker's 64 MiB")
}

func TestSettingsAreReadFromFiles(t *testing.T) {
	t.Parallel()
	d, s := emptyStores(t), newSink(t)
	values := d.stores.With(stack.Settings{"ADMIN_KEY": stack.AdminKey, "ENCRYPTION_KEY": stack.EncryptionKey})
	delete(values, "DATA_DIR")
	files := stack.Settings{}
	for name, value := range values {
		files[name], files[name+"_FILE"] = "", writeFile(t, name, "\ufeff"+value+"\r\n")
	}
	d.serve(t, files)
	tn := d.tenant(t)
	tn.endpoint(s.URL)
	output, code := runToEnd(t, d.stack, files.With(stack.Settings{"URL": d.URL, "TENANT": tn.Tenant}), "send", "order.paid")
	require.Zero(t, code, output)
	s.await(1)

	require.Zero(t, d.Stop())
	for _, command := range []string{"migrate", "reseal"} {
		output, code := runToEnd(t, d.stack, d.stores.With(files), command)
		require.Zero(t, code, output)
	}
	d.serve(t)
	require.Len(t, all(t, tn.at(d).Endpoints(t.Context())), 1, "the same stores and keys")

	_, err := d.stack.Recapito(binary, "serve", stack.Settings{"ADMIN_KEY_FILE": files["ADMIN_KEY_FILE"]})
	require.ErrorContains(t, err, "RECAPITO_ADMIN_KEY and RECAPITO_ADMIN_KEY_FILE are both set")
}
