package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

const queueAPI = "/queues/api/queues/mc:webhook-delivery"

type task struct {
	ID, Payload   string
	Retried       int
	MaxRetry      int       `json:"max_retry"`
	LastFailedAt  time.Time `json:"last_failed_at"`
	ErrorMessage  string    `json:"error_message"`
	NextProcessAt time.Time `json:"next_process_at"`
}

// tab returns the first page of one of asynqmon's tabs, or nothing while it shows no queue.
func (tn *tenant) tab(name string) []task {
	tn.t.Helper()
	if listed := tn.call("GET", queueAPI+"/"+name+"_tasks?size=100", ""); listed.status == 200 {
		return decode[struct{ Tasks []task }](listed).Tasks
	}
	return nil
}

func (tn *tenant) inTab(name, deliveryID string, retried int) (found task) {
	tn.t.Helper()
	eventually(tn.t, "the delivery in the tab "+name, func() bool {
		for _, found = range tn.tab(name) {
			if strings.Contains(found.Payload, deliveryID) && found.Retried >= retried {
				return true
			}
		}
		return false
	})
	return found
}

func TestAsynqmonIsForTheAdminAndThisSiteOnly(t *testing.T) {
	tn := begin(t)
	nobody := tn.as("", "")
	require.Contains(t, nobody.call("GET", "/queues/", "").is(401).header.Get("WWW-Authenticate"), "Basic")
	nobody.call("GET", "/queues/api/queues", "").is(401)
	tn.withScopes(wire.Scopes...).call("GET", "/queues/api/queues", "").is(403)

	page := nobody.call("GET", "/queues/", "", "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("anyone:"+stack.AdminKey))).is(200)
	require.Contains(t, page.body, "Asynq")
	require.NotContains(t, page.body, "googleapis")
	require.Equal(t, "/queues/", tn.call("GET", "/queues", "").is(302).header.Get("Location"))
	tn.call("POST", queueAPI+":resume", "", "Sec-Fetch-Site", "cross-site").refuses(403, "another site")
	tn.call("POST", queueAPI+":resume", "", "Origin", "http://elsewhere.invalid").refuses(403, "another site")
}

func TestAsynqmonsTabsAndButtons(t *testing.T) {
	t.Parallel()
	tn, s := deploy(t, nil).tenant(t), failingSink(t, 500)
	endpoint := tn.endpoint(s.URL, longWait)
	press := func(method, path string) answer { return tn.call(method, queueAPI+path, "") }

	id := tn.send()
	waiting := tn.inTab("retry", id, 1)
	require.Equal(t, "HTTP_STATUS: the receiver answered 500 Internal Server Error", waiting.ErrorMessage)
	require.Equal(t, 2, waiting.MaxRetry)
	require.JSONEq(t, fmt.Sprintf(`{"tenant":%q,"type":"order.paid","endpoint":%q,"delivery":%q}`, tn.Tenant, endpoint.ID, id), waiting.Payload)
	require.NotContains(t, waiting.ID, "-", "asynqmon shows an id only up to its first dash")
	require.Contains(t, press("GET", "/tasks/"+waiting.ID).is(200).body, endpoint.ID)
	require.WithinDuration(t, tn.delivery(id).NextAttemptAt.Std(), waiting.NextProcessAt, 2*time.Second)

	// Run is retry.
	for attempt := 2; attempt <= 3; attempt++ {
		press("POST", "/retry_tasks/"+tn.inTab("retry", id, attempt-1).ID+":run").is(204)
		tn.attempted(id, attempt)
	}
	dead := tn.inTab("archived", id, 0)
	require.Contains(t, dead.ErrorMessage, "500")
	for _, button := range []string{"POST /retry_tasks/x:archive", "DELETE /retry_tasks:delete_all", "POST /active_tasks/x:cancel", "DELETE "} {
		method, path, _ := strings.Cut(button, " ")
		press(method, path).refuses(409, "POST /webhooks/deliveries/")
	}
	s.status.Store(200)
	press("POST", "/archived_tasks/"+dead.ID+":run").is(204)
	require.Equal(t, wire.Succeeded, tn.attempted(id, 4).Status)
	eventually(t, "the Archived tab to empty", func() bool { return len(tn.tab("archived")) == 0 })

	// Delete is cancel.
	s.status.Store(500)
	id = tn.send()
	press("DELETE", "/retry_tasks/"+tn.inTab("retry", id, 1).ID).is(204)
	require.Equal(t, wire.Cancelled, tn.delivery(id).Status)
	require.Empty(t, tn.tab("retry"))

	// Run on a fire dead letter is replay.
	tn.patch(endpoint.ID, profile("fire")+","+oneAttempt)
	id = tn.send()
	run := "/archived_tasks/" + tn.inTab("archived", id, 0).ID + ":run"
	press("POST", run).is(204)
	press("POST", run).is(409)
	replay := tn.log(wire.DeliveryQuery{})[0]
	require.Equal(t, id, *replay.ReplayOf)
	require.Equal(t, 1, tn.delivery(id).Attempt)

	// The replay takes its place in the tab, until it is dismissed.
	dead = tn.inTab("archived", replay.ID, 0)
	tn.awaitFigure("archived", 1)
	press("DELETE", "/archived_tasks/"+dead.ID).is(204)
	tn.awaitFigure("archived", 0)
	replay = tn.delivery(replay.ID)
	require.Equal(t, []any{wire.DeadLetter, wire.Dismissed, 1}, []any{replay.Status, *replay.Resolution, len(replay.Attempts)})
}

func (tn *tenant) awaitFigure(name string, want int64) {
	tn.t.Helper()
	eventually(tn.t, fmt.Sprint("asynqmon's ", name, " to be ", want), func() bool {
		figure := gjson.Get(tn.call("GET", queueAPI, "").body, "current."+name)
		return figure.Exists() && figure.Int() == want
	})
}

func TestAsynqmonRunsTickedRowsAndAll(t *testing.T) {
	t.Parallel()
	tn, s := deploy(t, nil).tenant(t), failingSink(t, 500)
	endpoint := tn.endpoint(s.URL, oneAttempt)
	tn.flood(8)
	tn.drained(endpoint.ID)
	tn.patch(endpoint.ID, profile("fire"))
	tn.flood(2)
	tn.awaitFigure("archived", 10)
	s.status.Store(200)

	rows := tn.tab("archived")
	ticked := func(tasks ...task) string { return fmt.Sprintf(`{"task_ids":[%q,%q]}`, tasks[0].ID, tasks[1].ID) }
	require.Len(t, gjson.Get(tn.call("POST", queueAPI+"/archived_tasks:batch_run", ticked(rows[:2]...)).is(200).body, "pending_ids").Array(), 2)
	tn.call("POST", queueAPI+"/archived_tasks:batch_run", ticked(rows[:2]...)).is(409)
	tn.call("POST", queueAPI+"/archived_tasks:batch_delete", ticked(rows[2:4]...)).is(200)
	for range 2 {
		tn.call("POST", queueAPI+"/archived_tasks:run_all", "").is(200)
	}
	tn.awaitFigure("archived", 0)
	tn.awaitFigure("succeeded", 8)
	require.Len(t, s.got(), 18)

	s.status.Store(500)
	tn.patch(endpoint.ID, longWait)
	id := tn.send()
	tn.inTab("retry", id, 1)
	tn.call("POST", queueAPI+"/retry_tasks:run_all", "").is(200)
	tn.attempted(id, 2)
}

func TestAsynqmonCountsAttemptsAndDeliveries(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	tn := d.tenant(t)
	endpoint := tn.endpoint(newSink(t, failFirst(13)).URL, oneAttempt)
	tn.flood(13)
	tn.drained(endpoint.ID)
	failed := tn.log(wire.DeliveryQuery{})[0]
	tn.ends(tn.send(), wire.Succeeded)
	require.Zero(t, d.Stop()) // at once, so that only the last save can have that attempt
	time.Sleep(time.Second)   // asynq's own times are in seconds
	require.NoError(t, d.Start())

	require.True(t, failed.DeliveredAt.Std().Equal(tn.inTab("archived", failed.ID, 0).LastFailedAt))
	totals := func(path, days string) (sum [3]int64) {
		for _, day := range gjson.Get(tn.call("GET", path, "").is(200).body, days).Array() {
			sum = [3]int64{sum[0] + day.Get("processed").Int(), sum[1] + day.Get("succeeded").Int(), sum[2] + day.Get("failed").Int()}
		}
		return sum
	}
	require.Equal(t, [3]int64{14, 1, 13}, totals(queueAPI, "history"))
	require.Equal(t, [3]int64{14, 1, 13}, totals("/queues/api/queue_stats", "stats.*"))

	tn.call("POST", queueAPI+":pause", "").is(204)
	tn.flood(500)
	counts := gjson.Parse(tn.call("GET", "/queues/api/deliveries", "").is(200).body)
	require.Equal(t, "[500,13,true]", counts.Get("[waiting,deadLetters,paused]").Raw)
	require.Regexp(t, "delivery is paused|queue is paused", signIn(tn).get("/console/").body)
	require.Equal(t, wire.WaitPaused, *tn.log(wire.DeliveryQuery{})[0].WaitingFor)

	// The page makes its cards from these fields, or shows none.
	info := gjson.Get(tn.call("GET", "/queues/api/redis_info", "").is(200).body, "info")
	require.True(t, info.Type == gjson.Null || info.Get("uptime_in_days").Exists() || info.Get("cluster_state").Exists(), info.Raw)
}

func TestPausingTheQueueHoldsEveryAttempt(t *testing.T) {
	t.Parallel()
	tn, s := deploy(t, nil).tenant(t), newSink(t)
	tn.endpoint(s.URL)
	tn.call("POST", queueAPI+":pause", "").is(204)
	id := tn.send()
	tn.inTab("pending", id, 0)
	time.Sleep(3 * time.Second) // long enough for the leader to doubt the task, if it were going to
	require.Len(t, tn.tab("pending"), 1)
	require.Empty(t, s.got())
	tn.call("POST", queueAPI+":resume", "").is(204)
	tn.ends(id, wire.Succeeded)
	require.Len(t, s.got(), 1)
}

func TestAsynqmonsArchiveIsRebuiltDuringAPause(t *testing.T) {
	t.Parallel()
	d, s := deploy(t, nil), failingSink(t, 500)
	tn := d.tenant(t)
	tn.endpoint(s.URL, oneAttempt)
	tn.endpoint(s.URL, longWait)
	event := tn.publish("a", "1")
	tn.inTab("archived", event.Deliveries[0].ID, 0)
	tn.inTab("retry", event.Deliveries[1].ID, 1)
	tn.call("POST", queueAPI+":pause", "").is(204)
	d.Kill()
	require.NoError(t, d.Start())
	tn.inTab("archived", event.Deliveries[0].ID, 0)
	eventually(t, "nothing to be pending", func() bool { return len(tn.tab("pending")) == 0 })
	tn.call("POST", queueAPI+":resume", "").is(204)
	tn.inTab("retry", event.Deliveries[1].ID, 1)
}

func TestAsynqmonsDeleteAllTakesWhatWasCounted(t *testing.T) {
	t.Parallel()
	tn := deploy(t, nil).tenant(t)
	tn.endpoint(failingSink(t, 500).URL, oneAttempt)
	tn.ends(tn.send(), wire.DeadLetter)
	countedAt := gjson.Get(tn.call("GET", "/queues/api/deliveries", "").is(200).body, "countedAt").Str
	time.Sleep(2 * time.Millisecond)
	later := tn.ends(tn.send(), wire.DeadLetter).ID
	require.EqualValues(t, 1, gjson.Get(tn.call("DELETE", queueAPI+"/archived_tasks:delete_all", "", "X-Counted-At", countedAt).is(200).body, "deleted").Int())
	eventually(t, "the dismissal", func() bool { return len(tn.log(wire.DeliveryQuery{Unresolved: true})) == 1 })
	require.Nil(t, tn.delivery(later).Resolution)
}
