package api

import (
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/labstack/echo/v4"

	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/wire"
)

var pathParameters = regexp.MustCompile(`:(\w+)`)

// describe makes the OpenAPI file from the table that the router uses.
func describe(routes []route) *huma.OpenAPI {
	schemas := huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)
	schemas.RegisterTypeAlias(reflect.TypeFor[wire.Time](), reflect.TypeFor[*time.Time]())
	file := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info:    &huma.Info{Title: "Recapito", Version: "1", Description: "Publish events, and manage the endpoints and deliveries of their webhooks."},
		Components: &huma.Components{
			Schemas:         schemas,
			SecuritySchemes: map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer", Description: "The admin key, or a tenant key."}},
		},
	}
	for _, r := range routes {
		file.AddOperation(describeRoute(r, schemas))
		if !slices.ContainsFunc(file.Tags, func(tag *huma.Tag) bool { return tag.Name == r.topic() }) {
			file.Tags = append(file.Tags, &huma.Tag{Name: r.topic()})
		}
	}
	schemas.Map()["DryRunEvent"].Required = nil // eventId stands in for the rest
	// huma cannot tell that a pointer to an object may be null.
	for _, schema := range schemas.Map() {
		for name, property := range schema.Properties {
			if name == "circuitBreaker" || name == "request" {
				schema.Properties[name] = &huma.Schema{AnyOf: []*huma.Schema{property, {Type: "null"}}}
			}
		}
	}
	return file
}

func describeRoute(r route, schemas huma.Registry) *huma.Operation {
	content := func(t reflect.Type) map[string]*huma.MediaType {
		if t == reflect.TypeFor[none]() {
			return nil
		}
		return map[string]*huma.MediaType{echo.MIMEApplicationJSON: {Schema: schemas.Schema(t, true, "")}}
	}
	path := pathParameters.ReplaceAllString(r.path, "{$1}")
	op := &huma.Operation{
		Method: r.method, Path: path, Summary: r.summary, Tags: []string{r.topic()}, Description: r.needs(),
		OperationID: strings.ToLower(r.method) + strings.NewReplacer("/", "-", ":", "by-").Replace(r.path),
		Parameters:  describeParameters(r, schemas),
		Responses: map[string]*huma.Response{
			strconv.Itoa(r.status): {Description: http.StatusText(r.status), Content: content(r.out)},
			"default":              {Description: "An error", Content: content(reflect.TypeFor[wire.Error]())},
		},
	}
	if r.method == post {
		op.Responses[strconv.Itoa(r.status)].Headers = map[string]*huma.Param{wire.RepeatsHeader: {
			Schema: &huma.Schema{Type: huma.TypeInteger}, Description: "1 if the call repeats an idempotency key; for a batch, how many of its events do.",
		}}
	}
	if r.scope != "" {
		op.Security = []map[string][]string{{"key": {string(r.scope)}}}
	}
	if body := content(r.input); body != nil && r.method != get {
		op.RequestBody = &huma.RequestBody{Content: body, Required: true}
	}
	return op
}

func describeParameters(r route, schemas huma.Registry) (parameters []*huma.Param) {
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
				Name: field.Tag.Get("query"), In: "query", Description: field.Tag.Get("doc"), Schema: schemas.Schema(field.Type, false, ""),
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
