package api

import (
	_ "embed"
	"encoding/json"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/labstack/echo/v4"

	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/wire"
)

var pathParameters = regexp.MustCompile(`:(\w+)`)

var topics = []*huma.Tag{
	{Name: "events", Description: "What has happened in your product. Publish it, look it up, or take it back."},
	{Name: "endpoints", Description: "Where a tenant's webhooks go, and how."},
	{Name: "deliveries", Description: "The log: one event's way to one endpoint, with its attempts."},
	{Name: "jobs", Description: "Bulk work that goes on in the background."},
	{Name: "secrets", Description: "Values that endpoints refer to as {{secret.NAME}}."},
	{Name: "portal-links", Description: "Links that let a customer manage their own endpoints."},
	{Name: "event-types", Description: "The catalogue, which all tenants share."},
	{Name: "keys", Description: "Tenant keys and platform keys."},
	{Name: "tenants", Description: "Your customers. A tenant exists once something is stored for it."},
	{Name: "uploads", Description: "Where the command line notes how far a file of events is sent."},
	{Name: "metrics", Description: "For Prometheus."},
	{Name: "health", Description: "For load balancers and orchestrators."},
}

// examplesFile has a request for each route, and the answer that it got. A test makes each request, and with -update records its answer.
//
//go:embed examples.json
var examplesFile []byte

type example struct {
	// Parameters are those of the path, the query and the headers, by name.
	Parameters   map[string]json.RawMessage
	Body, Answer json.RawMessage
}

// OpenAPI returns the OpenAPI file, which is made from the table that the router uses.
func OpenAPI() *huma.OpenAPI {
	var examples map[string]example
	if err := json.Unmarshal(examplesFile, &examples); err != nil {
		panic("read the embedded examples: " + err.Error())
	}
	types := newSchemas()
	file := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info:    &huma.Info{Title: "Recapito", Version: "1", Description: "Publish events, and manage the endpoints and deliveries of their webhooks."},
		Servers: []*huma.Server{{URL: "/", Description: "The server that this file came from."}},
		Tags:    topics,
		Components: &huma.Components{
			Schemas:         types.Registry,
			SecuritySchemes: map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer", Description: "The admin key, a platform key or a tenant key."}},
		},
	}
	for _, r := range new(Server).routes() {
		file.AddOperation(describeRoute(r, types, examples[r.name]))
	}
	types.finish()
	return file
}

func describeRoute(r route, types schemas, shown example) *huma.Operation {
	content := func(t reflect.Type, sample json.RawMessage) map[string]*huma.MediaType {
		if t == reflect.TypeFor[none]() {
			return nil
		}
		media := &huma.MediaType{Schema: types.of(t)}
		if sample != nil {
			media.Example = sample
		}
		if t == reflect.TypeFor[string]() {
			return map[string]*huma.MediaType{echo.MIMETextPlain: media}
		}
		return map[string]*huma.MediaType{echo.MIMEApplicationJSON: media}
	}
	success, refusal := &huma.Response{Description: http.StatusText(r.status), Content: content(r.out, shown.Answer)}, content(reflect.TypeFor[wire.Error](), nil)
	op := &huma.Operation{
		OperationID: r.name, Method: r.method, Path: pathParameters.ReplaceAllString(r.path, "{$1}"),
		Summary: r.summary, Tags: []string{r.topic()}, Description: r.needs(), Security: []map[string][]string{},
		Parameters: describeParameters(r, types),
		Responses: map[string]*huma.Response{
			strconv.Itoa(r.status): success,
			"4XX":                  {Description: "The call is refused, and the message says why.", Content: refusal},
			"5XX":                  {Description: "The server failed, or is too busy.", Content: refusal},
		},
	}
	for _, parameter := range op.Parameters {
		if sample := shown.Parameters[parameter.Name]; sample != nil {
			parameter.Example = sample
		}
	}
	if r.method == post {
		success.Headers = map[string]*huma.Param{wire.RepeatsHeader: {
			Schema: &huma.Schema{Type: huma.TypeInteger}, Description: "1 if the call repeats an idempotency key; for a batch, how many of its events do.",
		}}
	}
	if r.scope != "" {
		op.Security = append(op.Security, map[string][]string{"key": {string(r.scope)}})
	}
	if r.method != get && r.input != reflect.TypeFor[none]() {
		op.RequestBody = &huma.RequestBody{Content: content(r.input, shown.Body), Required: !slices.Contains(optionalBodies, r.input)}
	}
	return op
}

// optionalBodies mean something when they are empty. An empty selection would too, but it must be meant.
var optionalBodies = []reflect.Type{
	reflect.TypeFor[wire.Test](), reflect.TypeFor[wire.Rotation](), reflect.TypeFor[wire.Recovery](), reflect.TypeFor[wire.Poll](), reflect.TypeFor[wire.NewPortalLink](),
}

func describeParameters(r route, types schemas) (parameters []*huma.Param) {
	text := &huma.Schema{Type: huma.TypeString}
	for _, match := range pathParameters.FindAllStringSubmatch(r.path, -1) {
		parameters = append(parameters, &huma.Param{Name: match[1], In: "path", Required: true, Schema: text})
	}
	if r.tenant != noTenant {
		about := "The tenant. Required with the admin key and platform keys."
		if r.tenant == oneOrAllTenants {
			about += " With those, * is all tenants."
		}
		parameters = append(parameters, &huma.Param{Name: "X-Tenant-Id", In: "header", Schema: text, Description: about})
	}
	if r.method == post {
		parameters = append(parameters, &huma.Param{Name: idempotencyHeader, In: "header", Schema: text, Description: "A repeat with this key gets the first answer."})
	}
	if r.method == get {
		for _, field := range wire.QueryFields(r.input) {
			parameters = append(parameters, &huma.Param{
				Name: field.Tag.Get("query"), In: "query", Description: field.Tag.Get("doc"), Schema: types.of(field.Type),
			})
		}
	}
	return parameters
}

func (r route) publishes() bool { return r.scope == wire.ScopePublish && r.method == post }

// topic is the noun that a route's path begins with.
func (r route) topic() string {
	if r.scope == "" {
		return "health"
	}
	topic, _, _ := strings.Cut(strings.TrimPrefix(r.path, "/webhooks")[1:], "/")
	return topic
}

func (r route) needs() string {
	switch r.scope {
	case "":
		return "Needs no key."
	case service.AnyKey:
		return "Needs a key, with any scope."
	case service.AdminOnly:
		return "Needs the admin key."
	}
	return "Needs the scope " + string(r.scope) + "."
}
