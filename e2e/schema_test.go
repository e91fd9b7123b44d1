package e2e

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

var saveSchema = flag.Bool("save-schema", false, "add a database of the current schema to testdata")

const (
	keptKey    = "a-tenant-key-kept-in-testdata"
	keptSecret = "whsec_YSBzZWNyZXQga2VwdCBpbiB0ZXN0ZGF0YQ=="
	keptData   = `{"total": 1.10}`
)

// forEver keeps the stored rows from ageing out as the years pass.
var forEver = stack.Settings{"RETENTION": "876000h", "DEAD_LETTER_RETENTION": "876000h"}

func TestEveryReleasedSchemaOpensWhole(t *testing.T) {
	t.Parallel()
	if *saveSchema {
		saveCurrentSchema(t)
	}
	files := must(filepath.Glob("testdata/schema-*." + storeName + ".gz"))(t)
	require.NotEmpty(t, files)
	for _, file := range files {
		d := restored(t, file)
		d.serve(t, forEver)
		checkKeptData(d.tenant(t).as(keptKey, ""))
		require.Zero(t, d.Stop())
		require.NoError(t, d.Start(), "a second start")
	}
}

// A retry is not yet due, and has a delivery in line behind it. Nobody asks for either again.
func TestAnUpgradeSendsWhatWasWaiting(t *testing.T) {
	t.Parallel()
	d, s := restored(t, "testdata/schema-1."+storeName+".gz"), newSink(t)
	db := d.sql(t)
	due := time.Now().Add(5 * time.Second).Truncate(time.Millisecond)
	must(db.Exec(fmt.Sprintf("UPDATE outstanding SET due_at = %d, crashes = 9 WHERE status = 'retrying'", due.UnixMilli())))(t)
	d.serve(t, forEver)

	tn := d.tenant(t).as(keptKey, "")
	tn.patch("kept", `"isActive":true,"url":"`+s.URL+`","auth":{"type":"bearer","token":"{{secret.TOKEN}}"}`)
	tn.publish("a", "1", `"id":"new"`)
	for i, h := range s.await(3) {
		require.Equal(t, []string{"retrying", "pending", "new"}[i], h.field("id").String())
		require.False(t, h.at.Before(due))
	}
}

// restored returns stores that hold a file of testdata. Nothing runs on them yet.
func restored(t *testing.T, file string) *deployment {
	d := emptyStores(t)
	compressed := must(os.Open(file))(t)
	defer compressed.Close()
	d.restore(t, must(io.ReadAll(must(gzip.NewReader(compressed))(t)))(t))
	return d
}

// saveCurrentSchema leaves the endpoint off, so that nothing is sent to its old address when the file is opened.
func saveCurrentSchema(t *testing.T) {
	d, s := deploy(t, forEver), newSink(t, func(w http.ResponseWriter, h hit) {
		if h.number > 1 {
			http.Error(w, "not now", http.StatusServiceUnavailable)
		}
	})
	tn := d.tenant(t).as(stack.AdminKey, "kept")
	must(tn.CreateKey(t.Context(), wire.NewKey{Name: "kept", Scopes: wire.Scopes, Key: keptKey}))(t)
	must(tn.PutSecret(t.Context(), "TOKEN", "kept-token"))(t)
	tn.endpoint(s.URL, `"id":"kept"`, `"secret":"`+keptSecret+`"`, `"ordered":true`, oneAttempt, `"auth":{"type":"bearer","token":"{{secret.TOKEN}}"}`)
	send := func(id string) string {
		return tn.publish("a", keptData, `"id":"`+id+`"`, `"labels":{"store":"north"}`).Deliveries[0].ID
	}
	tn.ends(send("succeeded"), wire.Succeeded)
	tn.ends(send("dead_letter"), wire.DeadLetter)
	tn.patch("kept", longWait+`,"bodyTemplate":{"kept":"{{data}}","id":"{{event.id}}"}`)
	tn.attempted(send("retrying"), 1)
	send("pending")
	tn.patch("kept", `"isActive":false`)
	require.Zero(t, d.Stop())

	var saved bytes.Buffer
	packer := gzip.NewWriter(&saved)
	must(packer.Write(d.backUp(t)))(t)
	require.NoError(t, packer.Close())
	require.NoError(t, os.WriteFile(fmt.Sprintf("testdata/schema-%d.%s.gz", count(t, d.sql(t), "schema_migrations WHERE version > 0"), storeName), saved.Bytes(), 0o644))
}

func checkKeptData(tn *tenant) {
	t, s := tn.t, newSink(tn.t)
	byStatus := map[wire.Status]wire.Delivery{}
	for _, d := range tn.log(wire.DeliveryQuery{Labels: []string{"store:north"}, EndpointID: "kept"}) {
		require.EqualValues(t, d.Status, d.EventID)
		require.Contains(t, string(d.Payload), keptData)
		byStatus[d.Status] = tn.delivery(d.ID)
	}
	require.Len(t, byStatus, 4)
	require.Equal(t, "not now\n", *byStatus[wire.DeadLetter].Attempts[0].ResponseBody)
	require.Equal(t, byStatus[wire.Succeeded].ID, tn.publish("a", keptData, `"id":"succeeded"`, `"labels":{"store":"north"}`).Deliveries[0].ID)

	must(tn.Retry(t.Context(), byStatus[wire.Retrying].ID))(t)
	tn.patch("kept", `"isActive":true,"url":"`+s.URL+`","auth":{"type":"bearer","token":"{{secret.TOKEN}}"}`)
	for i, h := range s.await(2) {
		require.Equal(t, `{"kept":`+keptData+`,"id":"`+[]string{"retrying", "pending"}[i]+`"}`, h.body)
		require.Equal(t, "Bearer kept-token", h.Header.Get("Authorization"))
		require.NoError(t, verifies(h, keptSecret))
	}
}
