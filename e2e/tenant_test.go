package e2e

import (
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/recapito-dev/recapito/client"
	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

// must is used as must(call())(t).
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func all[T any](t *testing.T, rows iter.Seq2[T, error]) (list []T) {
	t.Helper()
	for row, err := range rows {
		require.NoError(t, err)
		list = append(list, row)
	}
	return list
}

// tenant calls the API as one tenant, and fails its test when a call does.
type tenant struct {
	client.Client
	t *testing.T
}

func (d *deployment) tenant(t *testing.T) *tenant {
	return &tenant{t: t, URL: d.URL, Key: stack.AdminKey, Tenant: "tenant-" + rand.Text()[:8], Attempts: 1}
}

// begin starts a parallel test with a new tenant of the shared deployment.
func begin(t *testing.T) *tenant {
	t.Parallel()
	return shared.tenant(t)
}

func (tn *tenant) as(key, tenantID string) *tenant {
	other := *tn
	other.Key, other.Tenant = key, tenantID
	return &other
}

// at is the same tenant, calling the server that d has now.
func (tn *tenant) at(d *deployment) *tenant {
	other := *tn
	other.URL = d.URL
	return &other
}

func (tn *tenant) withScopes(scopes ...wire.Scope) *tenant {
	return tn.as(must(tn.CreateKey(tn.t.Context(), wire.NewKey{Name: "test", Scopes: scopes}))(tn.t).Key, "")
}

type answer struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

var noRedirects = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// call sends body as it is. Headers are pairs of name and value.
func (tn *tenant) call(method, path, body string, headers ...string) answer {
	tn.t.Helper()
	request := must(http.NewRequestWithContext(tn.t.Context(), method, tn.URL+path, strings.NewReader(body)))(tn.t)
	if tn.Key != "" {
		request.Header.Set("Authorization", "Bearer "+tn.Key)
	}
	if tn.Tenant != "" {
		request.Header.Set("X-Tenant-Id", tn.Tenant)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := noRedirects.Do(request)
	require.NoError(tn.t, err)
	defer response.Body.Close()
	return answer{t: tn.t, status: response.StatusCode, header: response.Header, body: string(must(io.ReadAll(response.Body))(tn.t))}
}

func (a answer) is(status int) answer {
	a.t.Helper()
	require.Equal(a.t, status, a.status, "%.500s", a.body)
	return a
}

// refuses checks the error's whole shape, and that its message has the words.
func (a answer) refuses(status int, words string) wire.Error {
	a.t.Helper()
	refusal := decode[wire.Error](a.is(status))
	require.Equal(a.t, status, refusal.StatusCode)
	require.NotEmpty(a.t, refusal.Code)
	require.NotEmpty(a.t, refusal.Path)
	require.False(a.t, refusal.Timestamp.IsZero())
	require.Contains(a.t, refusal.Message, words)
	return refusal
}

func decode[T any](a answer) (value T) {
	a.t.Helper()
	require.NoError(a.t, json.Unmarshal([]byte(a.body), &value), a.body)
	return value
}

// endpoint creates one. Settings are JSON members, such as `"timeoutMs":500`.
func (tn *tenant) endpoint(url string, settings ...string) wire.Endpoint {
	tn.t.Helper()
	body := "{" + strings.Join(append(settings, fmt.Sprintf(`"url":%q`, url)), ",") + "}"
	return decode[wire.Endpoint](tn.call("POST", "/webhooks/endpoints", body).is(201))
}

func (tn *tenant) patch(id, members string) wire.Endpoint {
	tn.t.Helper()
	return decode[wire.Endpoint](tn.call("PATCH", "/webhooks/endpoints/"+id, "{"+members+"}").is(200))
}

// publish sends an event. More are further JSON members.
func (tn *tenant) publish(eventType, data string, more ...string) wire.Accepted {
	tn.t.Helper()
	body := "{" + strings.Join(append(more, fmt.Sprintf(`"type":%q,"data":%s`, eventType, data)), ",") + "}"
	return decode[wire.Accepted](tn.call("POST", "/webhooks/events", body).is(202))
}

// send publishes an event that one endpoint wants, and returns its delivery's id.
func (tn *tenant) send(more ...string) string {
	tn.t.Helper()
	accepted := tn.publish("order.paid", `{"total":120}`, more...)
	require.Len(tn.t, accepted.Deliveries, 1)
	return accepted.Deliveries[0].ID
}

// flood publishes events whose data is their number.
func (tn *tenant) flood(count int, change ...func(i int, event *wire.NewEvent)) {
	tn.t.Helper()
	events := make([]wire.NewEvent, count)
	for i := range events {
		events[i] = wire.NewEvent{Type: "order.paid", Data: fmt.Append(nil, i)}
		for _, apply := range change {
			apply(i, &events[i])
		}
	}
	// On a busy machine, so large a commit can miss its deadline. The client then repeats it under the same keys.
	patient := tn.Client
	patient.Attempts = 0
	for batch := range slices.Chunk(events, 1000) {
		must(patient.PublishBatch(tn.t.Context(), batch))(tn.t)
	}
}

func (tn *tenant) delivery(id string) wire.Delivery {
	tn.t.Helper()
	return must(tn.Delivery(tn.t.Context(), id))(tn.t)
}

func (tn *tenant) state(endpointID string) wire.Endpoint {
	tn.t.Helper()
	return must(tn.Endpoint(tn.t.Context(), endpointID))(tn.t)
}

func (tn *tenant) until(id, what string, done func(wire.Delivery) bool) (d wire.Delivery) {
	tn.t.Helper()
	eventually(tn.t, what, func() bool { d = tn.delivery(id); return done(d) })
	return d
}

// ends waits until the delivery is finished, and checks how.
func (tn *tenant) ends(id string, status wire.Status) wire.Delivery {
	tn.t.Helper()
	d := tn.until(id, "the delivery to end", func(d wire.Delivery) bool { return !d.Status.Unfinished() })
	require.Equal(tn.t, status, d.Status, "%s", must(json.Marshal(d.Attempts))(tn.t))
	return d
}

func (tn *tenant) attempted(id string, attempts int) wire.Delivery {
	tn.t.Helper()
	return tn.until(id, fmt.Sprint("attempt ", attempts), func(d wire.Delivery) bool { return d.Attempt >= attempts })
}

func (tn *tenant) waits(id string, wait wire.Wait) wire.Delivery {
	tn.t.Helper()
	return tn.until(id, "a wait for "+string(wait), func(d wire.Delivery) bool { return d.WaitingFor != nil && *d.WaitingFor == wait })
}

func (tn *tenant) drained(endpointID string) {
	tn.t.Helper()
	eventually(tn.t, "the backlog to drain", func() bool { return tn.state(endpointID).Backlog == 0 })
}

func (tn *tenant) log(query wire.DeliveryQuery) []wire.Delivery {
	tn.t.Helper()
	query.Limit = 200
	return all(tn.t, tn.Deliveries(tn.t.Context(), query))
}

func (tn *tenant) finish(job wire.Job, err error) wire.Job {
	tn.t.Helper()
	require.NoError(tn.t, err)
	eventually(tn.t, "the job to end", func() bool {
		job = must(tn.Job(tn.t.Context(), job.ID))(tn.t)
		return job.Status != wire.JobRunning
	})
	return job
}

func idsOf(deliveries []wire.Delivery) (ids []string) {
	for _, d := range deliveries {
		ids = append(ids, d.ID)
	}
	return ids
}

// sql opens the deployment's database, for what no call of the API can show or cause.
func (d *deployment) sql(t *testing.T) *sql.DB {
	t.Helper()
	db := must(sql.Open(d.database()))(t)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func count(t *testing.T, db *sql.DB, from string) (n int) {
	t.Helper()
	require.NoError(t, db.QueryRow("SELECT count(*) FROM "+from).Scan(&n))
	return n
}
