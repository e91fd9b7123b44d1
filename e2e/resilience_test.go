package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/wire"
)

func (tn *tenant) awaitReadiness(status, reason string) {
	tn.t.Helper()
	eventually(tn.t, "/readyz to say "+status, func() bool {
		health := decode[wire.Health](tn.call("GET", "/readyz", "").is(200))
		return health.Status == status && strings.Contains(health.Reason, reason)
	})
}

func TestAPauseOutlastsARestartAndShowsAsAStall(t *testing.T) {
	t.Parallel()
	d, s := deploy(t, nil), newSink(t)
	tn := d.tenant(t)
	tn.endpoint(s.URL)
	tn.call("POST", queueAPI+":pause", "").is(204)
	id := tn.send()
	d.Kill()
	require.NoError(t, d.Start())
	tn.inTab("pending", id, 0)
	tn.awaitReadiness("stalled", "paused")
	require.Contains(t, tn.call("GET", "/metrics", "").body, "recapito_delivery_stalled 1")
	d.awaitLog(t, "delivery has stalled")
	require.Contains(t, signIn(tn).get("/console/").is(200).body, "Delivery has stalled")
	require.Empty(t, s.got())

	tn.call("POST", queueAPI+":resume", "").is(204)
	tn.ends(id, wire.Succeeded)
	tn.awaitReadiness("ok", "")
}

func TestTheRateHoldsAcrossRestarts(t *testing.T) {
	t.Parallel()
	d, s := deploy(t, nil), newSink(t)
	tn := d.tenant(t)
	tn.endpoint(s.URL, `"rateLimit":0.01`)
	tn.ends(tn.send(), wire.Succeeded)
	second := tn.send()
	require.Zero(t, d.Stop())
	require.NoError(t, d.Start())
	other := d.tenant(t)
	other.endpoint(newSink(t).URL)
	other.ends(other.send(), wire.Succeeded)
	time.Sleep(time.Second)
	tn.waits(second, wire.WaitRateLimit)
	require.Len(t, s.got(), 1)
}

func TestAnUnreadableEndpointHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	d, s := deploy(t, nil), newSink(t)
	tn, other := d.tenant(t), d.tenant(t)
	damaged := tn.endpoint(s.URL)
	other.endpoint(s.URL)
	waiting := tn.send(fmt.Sprintf(`"deliverAt":%q`, time.Now().Add(time.Hour).Format(time.RFC3339)))
	require.Zero(t, d.Stop())
	db := d.sql(t)
	must(db.Exec("UPDATE endpoints SET sealed = $1 WHERE id = $2", []byte("rubbish"), damaged.ID))(t)
	require.NoError(t, db.Close())
	require.NoError(t, d.Start())

	other.ends(other.send(), wire.Succeeded)
	tn.endpoint(s.URL)
	tn.ends(tn.send(), wire.Succeeded)
	d.awaitLog(t, "endpoint="+damaged.ID)
	require.Contains(t, *tn.state(damaged.ID).DisabledReason, "cannot be read")
	tn.call("PATCH", "/webhooks/endpoints/"+damaged.ID, `{"isActive":true,"url":"`+s.URL+`"}`).refuses(409, "cannot be read")
	require.NoError(t, tn.DeleteEndpoint(t.Context(), damaged.ID))
	tn.ends(waiting, wire.Cancelled)
}

// asynq gives a task a lease of 30 s from when it asked for one.
func TestShutdownAfterALongIdleSpellFinishesTheAttempt(t *testing.T) {
	t.Parallel()
	d, s := deploy(t, nil), newSink(t, func(http.ResponseWriter, hit) { time.Sleep(4 * time.Second) })
	tn := d.tenant(t)
	tn.endpoint(s.URL)
	time.Sleep(32 * time.Second)
	id := tn.send()
	s.await(1)
	require.Contains(t, tn.call("GET", queueAPI+"/active_tasks", "").body, `"is_orphaned":false`)
	require.Zero(t, d.Stop())
	require.NoError(t, d.Start())
	tn.ends(id, wire.Succeeded)
	require.Len(t, s.got(), 1)
}

func TestAFloodsExcessGets429AndStoresNothing(t *testing.T) {
	t.Parallel()
	const endpoints, events, batches = 100, 200, 40
	d := deploy(t, nil)
	tn, other := d.tenant(t), d.tenant(t)
	for range endpoints {
		tn.endpoint("http://127.0.0.1:1/")
	}
	event := fmt.Sprintf(`{"type":"a","data":1,"deliverAt":%q}`, time.Now().Add(time.Hour).Format(time.RFC3339))
	body := `{"events":[` + strings.Repeat(event+",", events-1) + event + "]}"
	var refused atomic.Int64
	var flooding sync.WaitGroup
	for range batches {
		flooding.Go(func() {
			// On a slow machine, one that was admitted can be a 503 and still be stored.
			if a := tn.call("POST", "/webhooks/events/batch", body); a.status == http.StatusTooManyRequests {
				refused.Add(1)
				assert.Contains(t, a.body, `"RATE_LIMITED"`)
				assert.Equal(t, "1", a.header.Get("Retry-After"))
			}
		})
	}
	other.publish("a", `"`+strings.Repeat("x", 600_000)+`"`)
	flooding.Wait()
	require.Positive(t, refused.Load())
	require.Less(t, refused.Load(), int64(batches))
	d.Kill()
	require.LessOrEqual(t, count(t, d.sql(t), "events WHERE tenant = '"+tn.Tenant+"'"), (batches-int(refused.Load()))*events)
}

func TestTheRateHoldsAfterASlowTokenFetch(t *testing.T) {
	tn, s := begin(t), newSink(t)
	tokens := heldSink(t, issueTokens(3600))
	tn.endpoint(s.URL, oauthVia(tokens), longTimeout, `"rateLimit":5`)
	tn.flood(20)
	time.Sleep(4 * time.Second)
	opened := time.Now()
	tokens.open()
	require.Greater(t, s.await(20)[19].at.Sub(opened), 3*time.Second)
}

func TestAnswersThatCannotBeRecordedAreAStall(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	tn := d.tenant(t)
	tn.endpoint(newSink(t).URL)
	mend := d.refuse(t, "attempts", "true")
	id := tn.send()
	tn.awaitReadiness("stalled", "complete no attempts")
	mend()
	tn.ends(id, wire.Succeeded)
	tn.awaitReadiness("ok", "")
}

func TestABatchsFilterErrorsAreAllCounted(t *testing.T) {
	tn := begin(t)
	endpoint := tn.endpoint(newSink(t).URL, `"filter":"data.total > 100"`)
	tn.flood(50)
	require.EqualValues(t, 50, tn.state(endpoint.ID).FilterErrors)
}
