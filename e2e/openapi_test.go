package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/wire"
)

func TestAnswersFitTheOpenAPIFile(t *testing.T) {
	tn := begin(t)
	endpoint := tn.endpoint(failingSink(t, 500).URL, oneAttempt, `"events":["order.*"]`).ID
	dead := tn.ends(tn.send(), wire.DeadLetter)
	tn.send(`"deliverAt":"2100-01-01T00:00:00Z"`)
	parse := func(a answer) any { return must(jsonschema.UnmarshalJSON(strings.NewReader(a.body)))(t) }
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("openapi.json", parse(tn.call("GET", "/openapi.json", ""))))

	for _, c := range []struct{ method, path, id, body string }{
		{"POST", "/webhooks/events", "", `{"type":"a","data":1}`},
		{"GET", "/webhooks/events", "", ""},
		{"GET", "/webhooks/events/{id}", dead.EventID, ""},
		{"POST", "/webhooks/endpoints", "", `{"url":"` + unusedURL + `","circuitBreaker":{"failures":1,"probeEveryMs":100}}`},
		{"GET", "/webhooks/endpoints", "", ""},
		{"POST", "/webhooks/endpoints/{id}/dry-run", endpoint, `{"type":"a","data":1}`},
		{"POST", "/webhooks/endpoints/{id}/dry-run", endpoint, `{"type":"order.paid","data":1}`},
		{"GET", "/webhooks/deliveries", "", ""},
		{"GET", "/webhooks/deliveries/{id}", dead.ID, ""},
		{"POST", "/webhooks/deliveries/replay", "", `{"dryRun":true}`},
		{"GET", "/webhooks/endpoints/{id}/history", endpoint, ""},
		{"POST", "/webhooks/endpoints/{id}/recover", endpoint, `{"dryRun":true}`},
		{"POST", "/webhooks/events/{id}/recall", dead.EventID, ""},
		{"POST", "/keys", "", `{"name":"n","scopes":["webhooks:read"]}`},
		{"GET", "/tenants", "", ""},
	} {
		got := tn.call(c.method, strings.Replace(c.path, "{id}", c.id, 1), c.body)
		pointer := fmt.Sprintf("openapi.json#/paths/%s/%s/responses/%d/content/application~1json/schema",
			url.PathEscape(strings.ReplaceAll(c.path, "/", "~1")), strings.ToLower(c.method), got.status)
		require.NoError(t, must(compiler.Compile(pointer))(t).Validate(parse(got)), "%s %s", c.method, c.path)
	}
}
