package e2e

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

const wantsOutages = `"events":["webhook.endpoint_failing","webhook.endpoint_recovered"]`

// noticeTypes reads the log, where a notice that was sent twice is still one.
func (tn *tenant) noticeTypes(endpointID string) (types []string) {
	for _, d := range slices.Backward(tn.log(wire.DeliveryQuery{EndpointID: endpointID})) {
		types = append(types, strings.TrimPrefix(d.Event, "webhook.endpoint_"))
	}
	return types
}

func TestAnOutageIsOneNoticeAtEachEndThroughRestarts(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"FAILING_AFTER": "1s", "OPERATOR_TENANT": "ops"})
	tn, s, own, operators := d.tenant(t), failingSink(t, 500), newSink(t), newSink(t)
	ops := tn.as(tn.Key, "ops")
	broken := tn.endpoint(s.URL, oneAttempt, `"autoRecover":true`)
	watcher, opsWatcher := tn.endpoint(own.URL, wantsOutages), ops.endpoint(operators.URL, wantsOutages)
	bystander := d.tenant(t)
	unconcerned := bystander.endpoint(newSink(t).URL, wantsOutages)
	restart := func() {
		d.Kill()
		require.NoError(t, d.Start())
	}

	first := tn.ends(tn.send(), wire.DeadLetter)
	tn.flood(49)
	tn.drained(broken.ID)
	failing := own.await(1)[0].field("data")
	require.Equal(t, failing.Raw, operators.await(1)[0].field("data").Raw)
	require.Equal(t, []any{tn.Tenant, broken.ID, first.DeliveredAt.String(), 500.0, "HTTP_STATUS"}, failing.Get("[tenantId,endpointId,failingSince,statusCode,errorCode]").Value())
	require.Positive(t, failing.Get("deadLetters").Int())
	require.Equal(t, wire.Failing, tn.state(broken.ID).State)
	for state, want := range map[string]string{"failing": broken.ID, "HEALTHY": watcher.ID, "off": ""} {
		require.Equal(t, want, gjson.Get(tn.call("GET", "/webhooks/endpoints?state="+state, "").is(200).body, "data.0.id").Str)
	}
	require.Len(t, all(t, tn.as(tn.Key, "*").FindEndpoints(t.Context(), wire.EndpointQuery{State: wire.Failing})), 1)

	restart()
	tn.ends(tn.send(), wire.DeadLetter)
	s.status.Store(200)
	tn.ends(tn.send(), wire.Succeeded)
	restart() // before the leader has saved that success, most likely
	eventually(t, "all that was held back", func() bool {
		return len(tn.log(wire.DeliveryQuery{EndpointID: broken.ID, Status: wire.Succeeded})) == 52
	})
	require.Len(t, tn.log(wire.DeliveryQuery{EndpointID: broken.ID}), 52, "under their own ids")

	// Notices are published in order, so any that was doubled would come before this one's.
	s.status.Store(500)
	tn.send()
	eventually(t, "the next outage", func() bool { return len(ops.noticeTypes(opsWatcher.ID)) >= 3 })
	require.Equal(t, []string{"failing", "recovered", "failing"}, ops.noticeTypes(opsWatcher.ID))
	require.Equal(t, []string{"failing", "recovered", "failing"}, tn.noticeTypes(watcher.ID))
	require.Empty(t, bystander.noticeTypes(unconcerned.ID))
	recovered := gjson.GetBytes(tn.log(wire.DeliveryQuery{Event: "webhook.endpoint_recovered"})[0].Payload, "data")
	require.Equal(t, []any{first.DeliveredAt.String(), 51.0, 0.0}, recovered.Get("[failingSince,deadLetters,waiting]").Value())
}

// The leader looks at 1,000 failing endpoints at a time.
func TestEachOfManyFailingEndpointsGetsItsNotice(t *testing.T) {
	t.Parallel()
	const failing = 1050
	d := deploy(t, stack.Settings{"FAILING_AFTER": "1s"})
	tn, down, notices := d.tenant(t), failingSink(t, 500), newSink(t)
	tn.endpoint(notices.URL, wantsOutages, longTimeout)
	for range failing {
		tn.endpoint(down.URL, oneAttempt, longTimeout)
	}
	tn.publish("a", "1")
	told := map[string]bool{}
	for _, h := range notices.await(failing) {
		told[h.field("data.endpointId").Str] = true
		require.Equal(t, "[500,0,1]", h.field("data.[statusCode,waiting,deadLetters]").Raw)
	}
	require.Len(t, told, failing)
}

func TestRecoverSendsAllThatWasHeldBackOldestFirst(t *testing.T) {
	for name, settings := range map[string]string{"one at a time": `"maxConcurrency":1`, "ordered": `"ordered":true`} {
		t.Run(name, func(t *testing.T) {
			tn, s := begin(t), failingSink(t, 500)
			endpoint := tn.endpoint(s.URL, settings, oneAttempt)
			number := func(from int) func(int, *wire.NewEvent) {
				return func(i int, e *wire.NewEvent) { e.Data = fmt.Append(nil, from+i) }
			}
			old := tn.ends(tn.send(), wire.DeadLetter)
			time.Sleep(2 * time.Millisecond)
			since := wire.Time(time.Now())
			tn.flood(20, number(0))
			tn.drained(endpoint.ID)
			// The next failure opens the circuit, and the rest wait behind it.
			tn.patch(endpoint.ID, longWait+`,"circuitBreaker":{"failures":22,"probeEveryMs":3600000}`)
			tn.flood(10, number(20))
			eventually(t, "a retry", func() bool { return len(tn.log(wire.DeliveryQuery{Status: wire.Retrying})) == 1 })

			s.status.Store(200)
			require.Equal(t, 22, must(tn.Recover(t.Context(), endpoint.ID, wire.Recovery{DryRun: true}))(t).Count)
			require.Len(t, s.got(), 22)
			require.Equal(t, 21, tn.finish(tn.Recover(t.Context(), endpoint.ID, wire.Recovery{Since: since})).Done)
			tn.drained(endpoint.ID)
			for i, h := range s.got()[22:] {
				require.EqualValues(t, i, h.field("data").Int())
			}
			require.Len(t, s.got(), 52)
			require.Len(t, tn.log(wire.DeliveryQuery{}), 31)
			require.Equal(t, []string{old.ID}, idsOf(tn.log(wire.DeliveryQuery{Unresolved: true})))
		})
	}
}

func TestARecoveredDeadLetterHasItsWholeScheduleAndFiresIsReplayed(t *testing.T) {
	tn, s := begin(t), newSink(t, failFirst(3))
	endpoint := tn.endpoint(s.URL, `"retryDelaysMs":[0]`)
	id := tn.ends(tn.send(), wire.DeadLetter).ID
	tn.finish(tn.Recover(t.Context(), endpoint.ID, wire.Recovery{}))
	require.Equal(t, 4, tn.ends(id, wire.Succeeded).Attempt)

	tn.patch(endpoint.ID, profile("fire")+","+oneAttempt+`,"url":"`+newSink(t, failFirst(1)).URL+`"`)
	id = tn.ends(tn.send(), wire.DeadLetter).ID
	require.Equal(t, 1, tn.finish(tn.Recover(t.Context(), endpoint.ID, wire.Recovery{})).Done)
	tn.ends(*tn.delivery(id).ReplayedAs, wire.Succeeded)
	require.Zero(t, tn.finish(tn.Recover(t.Context(), endpoint.ID, wire.Recovery{})).Count)
}

// The guide's commands run as they are written, in the folder of a server.
func TestTheGuideToAnOutage(t *testing.T) {
	t.Parallel()
	blocks := codeBlocks(t, "../docs/outage.md", "sh")
	settings := stack.Settings{"FAILING_AFTER": "200ms"}
	for _, setting := range regexp.MustCompile(`RECAPITO_(OPERATOR_TENANT)=(\w+)`).FindAllStringSubmatch(blocks[0], -1) {
		settings[setting[1]] = setting[2]
	}
	d := deploy(t, settings)
	tn, slack, s := d.tenant(t).as(stack.AdminKey, "acme"), newSink(t), failingSink(t, 503)
	run := func(block string) string {
		cmd := exec.Command("sh", "-ec", strings.NewReplacer("recapito ", binary+" ", "https://hooks.slack.com", slack.URL).Replace(block))
		cmd.Env = stack.Settings{"URL": d.URL, "ADMIN_KEY": tn.Key, "$GORACE": "atexit_sleep_ms=0"}.Environment()
		process := must(d.stack.Start(cmd))(t)
		require.Zero(t, process.ExitCode(), process.Output())
		return process.Output()
	}
	tn.endpoint(s.URL, `"id":"orders"`, oneAttempt)
	run(blocks[1])
	tn.flood(3)
	tn.drained("orders")
	require.Regexp(t, `^webhook.endpoint_failing: acme/orders. The outage began at 20.* 503 Service Unavailable.* \d waiting, \d dead letters`, slack.await(1)[0].field("text").Str)
	require.Contains(t, run(blocks[2]), "failing")

	s.status.Store(200)
	require.Contains(t, run(blocks[3]), "Deliveries queued again: 3")
	require.Contains(t, slack.await(2)[1].field("text").Str, "webhook.endpoint_recovered")
	tn.drained("orders")
	require.Empty(t, tn.log(wire.DeliveryQuery{Unresolved: true}))

	tn.patch("orders", `"isActive":false`)
	tn.publish("order.paid", "1")
	require.Contains(t, run(blocks[4]), "Events backfilled: 1")
	run(blocks[5])
	require.True(t, *tn.state("orders").AutoRecover)
}
