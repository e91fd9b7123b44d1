//go:build real

package e2e

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

func (d *deployment) anotherAPI(tn *tenant, settings ...stack.Settings) *tenant {
	other := *tn
	other.URL = must(d.stack.Recapito(binary, "api", d.stores.With(settings...)))(tn.t).URL
	return &other
}

func TestTwoWorkersShareALoad(t *testing.T) {
	t.Parallel()
	const total = 3000
	d, s := deploySplit(t, 2, nil), newSink(t)
	tn := d.tenant(t)
	endpoint := tn.endpoint(s.URL)
	tn.flood(total)
	tn.drained(endpoint.ID)
	distinct := map[string]bool{}
	for _, h := range s.got() {
		distinct[h.deliveryID()] = true
	}
	require.Len(t, distinct, total)
	require.Len(t, s.got(), total)
	for _, worker := range d.workers {
		probe := (&deployment{Server: worker}).tenant(t).as("", "")
		probe.call("GET", "/readyz", "").is(200)
		probe.call("GET", "/webhooks/events", "").is(404)
		made := regexp.MustCompile(`outcome="succeeded"} (\d+)`).FindStringSubmatch(probe.call("GET", "/metrics", "").is(200).body)
		require.Positive(t, must(strconv.Atoi(made[1]))(t))
	}
}

// The small worker is often given more than it has room for, and hands the rest back.
func TestWorkersOfUnequalSizeSendEachOnce(t *testing.T) {
	t.Parallel()
	const total = 500
	d := deploySplit(t, 1, stack.Settings{"CONCURRENCY": "16"})
	must(d.stack.Recapito(binary, "worker", d.stores.With(stack.Settings{"CONCURRENCY": "200"})))(t)
	tn, s := d.tenant(t), newSink(t, func(http.ResponseWriter, hit) { time.Sleep(100 * time.Millisecond) })
	endpoint := tn.endpoint(s.URL, `"maxConcurrency":90`)
	tn.flood(total)
	tn.drained(endpoint.ID)
	require.Len(t, s.got(), total)
	require.LessOrEqual(t, s.mostAtOnce(), 90)
}

func TestAChangeIsSeenAtOnceInEveryAPIProcess(t *testing.T) {
	t.Parallel()
	d, s := deploy(t, nil), newSink(t)
	first := d.tenant(t)
	second := d.anotherAPI(first)
	for want := range 10 {
		require.Len(t, second.publish("a", "1").Deliveries, want)
		first.endpoint(s.URL)
	}
	first.patch(first.endpoint(s.URL).ID, `"events":["other"]`)
	require.Len(t, second.publish("a", "1").Deliveries, 10)

	key := must(first.CreateKey(t.Context(), wire.NewKey{Name: "n", Scopes: wire.Scopes}))(t)
	second.as(key.Key, "").publish("a", "1")
	require.NoError(t, first.RevokeKey(t.Context(), key.ID))
	time.Sleep(time.Second)
	second.as(key.Key, "").call("GET", "/webhooks/events", "").is(401)

	race(t, first.as(first.Key, "raced"), second.as(first.Key, "raced"))
}

func TestProcessesThatStartTogetherMigrateSafely(t *testing.T) {
	t.Parallel()
	for _, d := range []*deployment{emptyStores(t), restored(t, "testdata/schema-1.postgres.gz")} {
		startTogether(t, d)
	}
}

func startTogether(t *testing.T, d *deployment) {
	var starting sync.WaitGroup
	for _, role := range []string{"api", "worker", "serve", "worker"} {
		starting.Go(func() {
			_, err := d.stack.Recapito(binary, role, d.stores)
			assert.NoError(t, err)
		})
	}
	starting.Wait()
	require.Equal(t, 1, count(t, d.sql(t), "deployment"))
}

func TestTheEncryptionKeyRotatesWithoutDowntime(t *testing.T) {
	t.Parallel()
	d, s := deploy(t, stack.Settings{"DECRYPTION_KEYS": otherEncryptionKey}), newSink(t)
	swapped := stack.Settings{"ENCRYPTION_KEY": otherEncryptionKey, "DECRYPTION_KEYS": stack.EncryptionKey}
	old := d.tenant(t)
	rolled := d.anotherAPI(old, swapped)
	old.endpoint(s.URL)
	rolled.endpoint(s.URL)
	output, code := runToEnd(t, d.stack, d.stores.With(swapped), "reseal")
	require.Zero(t, code, output)
	for _, tn := range []*tenant{old, rolled, d.anotherAPI(old, stack.Settings{"ENCRYPTION_KEY": otherEncryptionKey})} {
		require.Len(t, tn.publish("a", "1").Deliveries, 2)
	}
	s.await(6)
}

func TestAnUnsuitableRedisIsNamedAndAManagedOneWorks(t *testing.T) {
	t.Parallel()
	d := &deployment{stack: newStack(t)}
	stores := stack.Settings{"DATABASE_URL": must(postgres.NewDatabase())(t)}
	start := func(url string) (err error) {
		d.Server, err = d.stack.Recapito(binary, "serve", stores.With(stack.Settings{"REDIS_URL": url}))
		return err
	}
	require.ErrorContains(t, start(must(d.stack.Redis("--maxmemory-policy", "allkeys-lru"))(t).URL()), "allkeys-lru")
	managed := must(d.stack.Redis("--rename-command", "CONFIG", "", "--user", "app", "on", ">right", "~*", "&*", "+@all", "--requirepass", "unknown"))(t)
	require.ErrorContains(t, start("redis://app:wrong@"+managed.Address), "RECAPITO_REDIS_URL")

	require.NoError(t, start("redis://app:right@"+managed.Address+"/3"))
	tn := d.tenant(t)
	tn.endpoint(failingSink(t, 500).URL, oneAttempt)
	tn.inTab("archived", tn.send(), 0)
}

func TestHTTPSWithTheSystemsAuthorities(t *testing.T) {
	t.Parallel()
	server := tlsServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto, " ", r.RequestURI) }))
	tn := deploy(t, stack.Settings{"$SSL_CERT_FILE": certificateFile(t, server)}).tenant(t)
	endpoint := tn.endpoint(server.URL + "/a%2Fb?q=%22")
	require.Equal(t, "HTTP/1.1 /a%2Fb?q=%22", *tn.ends(tn.send(), wire.Succeeded).ResponseBody)
	tn.patch(endpoint.ID, tlsSettings(t, certificate(t, "another", nil), nil))
	tn.ends(tn.send(), wire.Succeeded)
}

func TestOrderHoldsThroughARedisWipe(t *testing.T) {
	t.Parallel()
	const keys, each = 4, 50
	d := deploySplit(t, 3, nil)
	tn := d.tenant(t)
	reply, withKey := orderChecker(t, keys)
	s := newSink(t, reply)
	endpoint := tn.endpoint(s.URL, `"ordered":true`, manyQuickRetries)
	tn.flood(keys*each, withKey)
	s.await(20)
	require.NoError(t, d.Redis.RestartEmpty())
	tn.drained(endpoint.ID)
	require.Len(t, tn.log(wire.DeliveryQuery{Status: wire.Succeeded}), keys*each)
}

func TestTwelveThousandDeadLetters(t *testing.T) {
	t.Parallel()
	const total = 12_000
	tn, s := deploy(t, nil).tenant(t), failingSink(t, 500)
	endpoint := tn.endpoint(s.URL, oneAttempt, longTimeout)
	tn.flood(total)
	s.await(total / 2)
	tn.drained(endpoint.ID)
	require.Len(t, tn.log(wire.DeliveryQuery{Status: wire.DeadLetter}), total)
	eventually(t, "asynq's archive to fill", func() bool { return strings.Contains(tn.call("GET", "/queues/api/queues", "").body, `"archived":9999`) })

	s.status.Store(200)
	require.Equal(t, total, tn.finish(tn.ReplayAll(t.Context(), wire.Selection{})).Done)
	tn.drained(endpoint.ID)
	require.Len(t, s.got(), 2*total)
}

func certificateFile(t *testing.T, server *httptest.Server) string {
	t.Helper()
	return writeFile(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
}
