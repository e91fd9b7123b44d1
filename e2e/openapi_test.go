package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"html"
	"maps"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

var update = flag.Bool("update", false, "record the answers in api/examples.json")

const examplesFile = "../api/examples.json"

// openAPI checks values against the file that a server gives.
type openAPI struct {
	t        *testing.T
	compiler *jsonschema.Compiler
	file     gjson.Result
}

func (tn *tenant) openAPI() openAPI {
	file := tn.call("GET", "/openapi.json", "").is(200).body
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	require.NoError(tn.t, compiler.AddResource("openapi.json", must(jsonschema.UnmarshalJSON(strings.NewReader(file)))(tn.t)))
	return openAPI{tn.t, compiler, gjson.Parse(file)}
}

func (o openAPI) check(schema, value string) error {
	return must(o.compiler.Compile("openapi.json#/components/schemas/" + path.Base(schema)))(o.t).Validate(must(jsonschema.UnmarshalJSON(strings.NewReader(value)))(o.t))
}

func TestTheOpenAPIFileSaysWhatIsRequiredAndNullable(t *testing.T) {
	tn := begin(t)
	o := tn.openAPI()
	for _, settings := range []string{polled, profile("fire") + `,"circuitBreaker":{"failures":1,"probeEveryMs":100},"url":"` + unusedURL + `"`} {
		require.NoError(t, o.check("NewEndpoint", "{"+settings+"}"))
		require.NoError(t, o.check("Endpoint", tn.call("POST", "/webhooks/endpoints", "{"+settings+"}").is(201).body))
	}
	scheduled := tn.publish("a", "null", `"deliverAt":"2100-01-01T00:00:00Z"`)
	require.NoError(t, tn.Erase(t.Context(), scheduled.ID))
	require.NoError(t, o.check("Event", tn.call("GET", "/webhooks/events/"+scheduled.ID, "").is(200).body))
	require.NoError(t, o.check("PageDelivery", tn.call("GET", "/webhooks/deliveries", "").is(200).body))
	require.NoError(t, o.check("Error", tn.call("GET", "/webhooks/events/none", "").is(404).body))

	nulls := map[string]*int{}
	for name := range o.file.Get("components.schemas.EndpointPatch.properties").Map() {
		if name != "url" && name != "secret" && name != "retryOnFailure" {
			nulls[name] = nil
		}
	}
	patch := string(must(json.Marshal(nulls))(t))
	require.NoError(t, o.check("EndpointPatch", patch))
	tn.call("PATCH", "/webhooks/endpoints/"+tn.endpoint(unusedURL).ID, patch).is(200)

	for schema, wrong := range map[string]string{
		"NewEndpoint": `{"events":["*"]}`, "PageDelivery": `{"data":null,"nextCursor":null}`, "Accepted": `{"id":"a","deliveries":null}`,
		"Tenant": `{"id":"a","endpoints":1,"createdAt":null}`, "Selection": `{"status":"dead"}`, "NewKey": `{"name":"n","scopes":["all"]}`,
	} {
		require.Error(t, o.check(schema, wrong), schema)
	}
}

// stageExample gives a tenant what the examples name, and returns each sample id followed by its real one.
func stageExample(tn *tenant, call, receiver string) []string {
	t := tn.t
	ids := []string{"acme", tn.Tenant, "https://example.com/hooks", receiver, "2027-01-01T00:00:00Z", wire.Time(time.Now().Add(-time.Hour)).String()}
	if call == "createEndpoint" {
		return ids
	}
	tn.endpoint(receiver, `"id":"orders"`, `"events":["order.*"]`, oneAttempt)
	if strings.HasPrefix(call, "publish") {
		return ids
	}
	tn.endpoint("", `"id":"warehouse"`, polled)
	deliveries := tn.publish("order.paid", `{"total":120}`, `"id":"order-1042-paid","labels":{"user":"u42"}`).Deliveries
	tn.ends(deliveries[0].ID, wire.DeadLetter)
	if call == "ackDeliveries" {
		tn.pollFor("warehouse", 1)
	}
	must(tn.PutSecret(t.Context(), "token", "a value"))(t)
	tn.call("PUT", "/event-types/order.paid", `{"description":"An order was paid in full.","example":{"total":120}}`).is(200)
	tn.call("PUT", "/webhooks/uploads/5d41", `{"firstLine":"b1946ac9","digest":"591785b7"}`).is(200)
	job := must(tn.Backfill(t.Context(), "orders", wire.Backfill{Since: wire.Time(time.Now().Add(-time.Hour))}))(t)
	key := must(tn.CreateKey(t.Context(), wire.NewKey{Name: "shop", Scopes: []wire.Scope{wire.ScopePublish}}))(t)
	return append(ids, "01a2e29a-a076-7746-bf1d-808bfaf282a8", deliveries[0].ID, "01a2e29a-a076-7b66-8407-60ca82a13cf2", deliveries[1].ID,
		"job_01a2e29aa0767dd09c901399e50de8b6", job.ID, "key_01a2e29aa0767971a05930fef16bed44", key.ID)
}

// Each command of /docs is pasted into a shell.
func TestEachCallsExampleWorks(t *testing.T) {
	t.Parallel()
	d, receiver := deploy(t, nil), failingSink(t, 500)
	o, page, answers := d.tenant(t).openAPI(), d.tenant(t).call("GET", "/docs", "").is(200).body, map[string]string{}
	const media = "content.application/json"
	for _, item := range o.file.Get("paths").Map() {
		for _, op := range item.Map() {
			call := op.Get("operationId").Str
			ids := stageExample(d.tenant(t), call, receiver.URL)
			command := regexp.MustCompile(`(?s)id="` + call + `".*?<code>(curl .*?)</code>`).FindStringSubmatch(page)[1]
			cmd := exec.Command("sh", "-c", strings.NewReplacer(ids...).Replace(html.UnescapeString(command))+` -sS --noproxy '*' -w '%{http_code}'`)
			cmd.Env = stack.Settings{"KEY": stack.AdminKey}.Environment()
			output := string(must(cmd.Output())(t))
			got, status := output[:len(output)-3], output[len(output)-3:]
			documented := op.Get("responses." + status)
			require.True(t, documented.Exists(), "%s: %s", call, output)
			if body := op.Get("requestBody." + media); body.Exists() {
				require.NoError(t, o.check(body.Get("schema.$ref").Str, body.Get("example").Raw), call)
			}
			answer := documented.Get(media)
			if !answer.Exists() {
				firstLine, _, _ := strings.Cut(documented.Get("content.text/plain.example").Str, "\n")
				require.True(t, status == "204" || firstLine != "" && strings.Contains(got, firstLine), call)
				continue
			}
			require.NoError(t, o.check(answer.Get("schema.$ref").Str, got), call)
			slices.Reverse(ids)
			if answers[call] = strings.NewReplacer(append(ids, d.URL, "https://webhooks.example.com")...).Replace(got); !*update {
				require.NoError(t, o.check(answer.Get("schema.$ref").Str, answer.Get("example").Raw), "%s: run this test with -update", call)
			}
		}
	}
	require.Greater(t, len(answers), 40)
	if *update {
		recordAnswers(t, answers)
	}
}

// recordAnswers writes an example on each line.
func recordAnswers(t *testing.T, answers map[string]string) {
	var examples map[string]map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(must(os.ReadFile(examplesFile))(t), &examples))
	secrets := regexp.MustCompile(`(whsec_|mc_live_|mc_portal_|[#?&](?:key|token)=)[\w+/=-]+`)
	var lines []string
	for _, call := range slices.Sorted(maps.Keys(examples)) {
		if answer, ok := answers[call]; ok {
			examples[call]["answer"] = []byte(secrets.ReplaceAllString(answer, "$1…"))
		}
		lines = append(lines, fmt.Sprintf("  %q: %s", call, must(json.Marshal(examples[call]))(t)))
	}
	require.NoError(t, os.WriteFile(examplesFile, []byte("{\n"+strings.Join(lines, ",\n")+"\n}\n"), 0o600))
}
