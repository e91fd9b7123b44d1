//go:build real

package e2e

import (
	"bytes"
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/receiver"
	"github.com/recapito-dev/recapito/wire"
)

// embedded starts a recapito serve on a data folder, with the encryption key that it generates.
func embedded(t *testing.T) (d *deployment, folder string) {
	folder = t.TempDir()
	d = &deployment{stack: newStack(t), stores: stack.Settings{"DATA_DIR": folder, "ENCRYPTION_KEY": ""}}
	d.serve(t)
	return d, folder
}

func (d *deployment) copyFrom(t *testing.T, folder string, wantCode int, settings ...stack.Settings) string {
	t.Helper()
	output, code := runToEnd(t, d.stack, d.stores.With(settings...), "copy", "--from", folder)
	require.Equal(t, wantCode, code, output)
	return output
}

func TestACopyKeepsEverything(t *testing.T) {
	t.Parallel()
	source, folder := embedded(t)
	target, tn, healthy, broken := emptyStores(t), source.tenant(t), newSink(t), failingSink(t, 500)
	must(tn.PutSecret(t.Context(), "token", "a named secret"))(t)
	tn.call("PUT", "/event-types/order.paid", `{"description":"Paid.","example":{}}`).is(200)
	ordered := tn.endpoint(healthy.URL, `"ordered":true,"auth":{"type":"bearer","token":"{{secret.token}}"}`)
	dead := tn.endpoint(broken.URL, oneAttempt, `"events":["first"]`)
	tn.endpoint(broken.URL, longWait, `"events":["first"]`)
	for _, d := range tn.publish("first", `{"n": 1.10}`, `"id":"own","labels":{"user":"u1"}`).Deliveries {
		eventually(t, "the endpoint's figures", func() bool { return tn.state(d.EndpointID).SuccessRate != nil })
	}
	require.NoError(t, tn.Erase(t.Context(), tn.publish("erased", "1", `"deliverAt":"2100-01-01T00:00:00Z"`).ID))
	require.NoError(t, tn.DeleteEndpoint(t.Context(), tn.endpoint(unusedURL).ID))
	createKey := func(tn *tenant) string {
		return tn.call("POST", "/keys", `{"name":"n","scopes":["webhooks:read"]}`, "Idempotency-Key", "once").is(201).body
	}
	key := createKey(tn)
	tn.call("POST", queueAPI+":pause", "").is(204)
	const waiting = 50
	tn.flood(waiting, func(_ int, e *wire.NewEvent) { e.OrderingKey = "k" })
	everything := func(tn *tenant) (answers []string) {
		for _, path := range []string{
			"/webhooks/endpoints", "/webhooks/endpoints/" + dead.ID + "/history", "/webhooks/events?limit=200", "/webhooks/events/own", "/webhooks/deliveries?limit=200",
			"/webhooks/deliveries?label=user:u1", "/webhooks/secrets", "/keys", "/event-types", "/tenants",
		} {
			answers = append(answers, regexp.MustCompile(`"waitingFor":[^,]*`).ReplaceAllString(tn.call("GET", path, "").is(200).body, ""))
		}
		return answers
	}
	before := everything(tn)

	newKey := stack.Settings{"ENCRYPTION_KEY": stack.EncryptionKey}
	require.Contains(t, target.copyFrom(t, folder, 1, newKey), "stop it first")
	require.Zero(t, source.Stop())
	require.Contains(t, target.copyFrom(t, folder, 0, newKey), "Copied ")
	require.Contains(t, target.copyFrom(t, folder, 0, newKey), "Nothing was changed")
	require.Contains(t, target.copyFrom(t, folder, 1), "sealed with another key")

	target.serve(t)
	tn = tn.at(target)
	require.Equal(t, before, everything(tn))
	require.Equal(t, key, createKey(tn))
	tn.as(gjson.Get(key, "key").Str, "").call("GET", "/webhooks/endpoints", "").is(200)
	require.Equal(t, "1", tn.call("POST", "/webhooks/events", `{"type":"first","data":{"n": 1.10},"id":"own","labels":{"user":"u1"}}`).is(202).header.Get(wire.RepeatsHeader))
	tn.publish("order.paid", fmt.Sprint(waiting), `"orderingKey":"k"`)
	tn.call("POST", queueAPI+":resume", "").is(204)
	for i, h := range healthy.await(2 + waiting)[1:] {
		require.EqualValues(t, i, h.field("data").Int())
		require.Equal(t, "Bearer a named secret", h.Header.Get("Authorization"))
		must(receiver.Verifier{Secrets: []string{ordered.Secret}}.Verify(h.Header, []byte(h.body)))(t)
	}

	source.serve(t)
	tn.at(source).publish("later", "1")
	require.Zero(t, source.Stop())
	require.Contains(t, target.copyFrom(t, folder, 1, newKey), "served since")
}

func TestACopyThatIsInterruptedCanBeRunAgain(t *testing.T) {
	t.Parallel()
	const total = 3000
	source, folder := embedded(t)
	target, tn := emptyStores(t), source.tenant(t)
	endpoint := tn.endpoint("", polled)
	tn.flood(total)
	source.Kill()

	address := must(url.Parse(target.stores["DATABASE_URL"]))(t).Host
	link, cut := must(target.stack.Proxy(address))(t), make(chan struct{})
	link.CutWhere(func(chunk []byte, toServer bool) int {
		if toServer && bytes.Contains(chunk, []byte(`TRUNCATE "recapito"."outstanding"`)) {
			close(cut)
			return 0
		}
		return len(chunk)
	})
	cmd := exec.Command(binary, "copy", "--from", folder)
	cmd.Env = stack.Settings{"DATABASE_URL": strings.Replace(target.stores["DATABASE_URL"], address, link.Address, 1)}.Environment()
	interrupted := must(target.stack.Start(cmd))(t)
	eventually(t, "the copy to be half way", func() bool {
		select {
		case <-cut:
			return true
		default:
			return false
		}
	})
	interrupted.Kill()
	db := target.sql(t)
	must(db.Exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"))(t) // the proxy keeps its end open
	require.Zero(t, count(t, db, "events"))

	keyFile := filepath.Join(folder, "encryption.key")
	require.Contains(t, target.copyFrom(t, folder, 0), "RECAPITO_ENCRYPTION_KEY_FILE="+keyFile)
	target.serve(t, stack.Settings{"ENCRYPTION_KEY": "", "ENCRYPTION_KEY_FILE": keyFile})
	require.Equal(t, total, tn.at(target).state(endpoint.ID).Backlog)
	require.Len(t, tn.at(target).pollFor(endpoint.ID, 10), 10)
}

func TestACopyRefusesATargetThatIsInUse(t *testing.T) {
	t.Parallel()
	source, folder := embedded(t)
	require.Zero(t, source.Stop())
	target := deploy(t, nil)
	target.awaitLog(t, "this process now leads")
	require.Contains(t, target.copyFrom(t, folder, 1), "running on the target")
	tn := target.tenant(t)
	endpoint := tn.endpoint(unusedURL)
	require.Contains(t, target.copyFrom(t, folder, 1), "other data, in ")
	require.Equal(t, unusedURL, tn.state(endpoint.ID).URL)

	require.Contains(t, target.copyFrom(t, t.TempDir(), 1), "--from: must be the data folder")
	require.Contains(t, target.copyFrom(t, folder, 1, stack.Settings{"DATABASE_URL": ""}), "RECAPITO_DATABASE_URL: is required")
}
