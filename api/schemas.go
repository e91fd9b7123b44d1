package api

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const schemaPrefix = "#/components/schemas/"

// The bodies that wire.EndpointInput stands for. Each has other required and nullable fields.
type (
	newEndpoint     struct{}
	newHTTPEndpoint wire.EndpointInput
	newPollEndpoint wire.EndpointInput
	endpointPatch   wire.EndpointInput
)

var enums = map[reflect.Type][]any{
	reflect.TypeFor[wire.Status]():    enum(wire.Statuses...),
	reflect.TypeFor[wire.ErrorCode](): enum(wire.ErrorCodes...),
	reflect.TypeFor[wire.State]():     enum(wire.States...),
	reflect.TypeFor[wire.Scope]():     enum(wire.ScopePublish, wire.ScopeRead, wire.ScopeManage, wire.ScopePoll, wire.ScopeEventTypes, wire.ScopeMetrics),
	reflect.TypeFor[wire.Wait](): enum(wire.WaitConcurrency, wire.WaitRateLimit, wire.WaitOrdering, wire.WaitCircuit, wire.WaitEndpointOff,
		wire.WaitThrottled, wire.WaitPaused, wire.WaitPoll),
	reflect.TypeFor[wire.Resolution](): enum(wire.Replayed, wire.Dismissed, wire.Recalled),
	reflect.TypeFor[wire.SkipReason](): enum(wire.SkipType, wire.SkipEndpointOff, wire.SkipFilter, wire.SkipFilterError),
	reflect.TypeFor[wire.JobStatus]():  enum(wire.JobUnconfirmed, wire.JobRunning, wire.JobCompleted, wire.JobStopped),
	reflect.TypeFor[wire.JobKind](): enum(wire.RetryJob, wire.ReplayJob, wire.CancelJob, wire.DismissJob, wire.RecoverJob, wire.RunJob,
		wire.BackfillJob, wire.RecallJob, wire.EraseEventsJob, wire.EraseTenantJob),
}

func enum[T ~string](values ...T) (list []any) {
	for _, value := range values {
		list = append(list, string(value))
	}
	return list
}

// schemas makes the OpenAPI file's schemas from the types of package wire.
type schemas struct{ huma.Registry }

func newSchemas() schemas {
	s := schemas{huma.NewMapRegistry(schemaPrefix, huma.DefaultSchemaNamer)}
	s.RegisterTypeAlias(reflect.TypeFor[wire.Time](), reflect.TypeFor[time.Time]())
	return s
}

func (s schemas) of(t reflect.Type) *huma.Schema {
	return withEnum(s.Schema(t, true, ""), t)
}

// withEnum refers to the schema of an enum's type, wherever in t it is.
func withEnum(schema *huma.Schema, t reflect.Type) *huma.Schema {
	schema.Nullable = false // huma takes every array for nullable
	switch {
	case enums[t] != nil:
		return &huma.Schema{Ref: schemaPrefix + t.Name(), Description: schema.Description}
	case t.Kind() == reflect.Pointer:
		return withEnum(schema, t.Elem())
	case schema.Items != nil:
		schema.Items = withEnum(schema.Items, t.Elem())
	}
	return schema
}

func orNull(schema *huma.Schema) *huma.Schema {
	switch {
	case schema.Ref != "" || schema.Enum != nil:
		description := schema.Description
		schema.Description = ""
		return &huma.Schema{Description: description, AnyOf: []*huma.Schema{schema, {Type: "null"}}}
	case schema.Type != "":
		schema.Nullable = true
	}
	return schema
}

// finish corrects what huma cannot tell from a type. It comes after the last call of s.of.
func (s schemas) finish() {
	kinds := []*huma.Schema{s.of(reflect.TypeFor[newHTTPEndpoint]()), s.of(reflect.TypeFor[newPollEndpoint]())}
	named := s.Map()
	for name, schema := range named {
		schema.AdditionalProperties = nil // answers gain fields, and can be sent back with their read-only ones
		for _, field := range reflect.VisibleFields(s.TypeFromRef(schemaPrefix + name)) {
			property, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			if property == "" {
				continue
			}
			schema.Properties[property] = withEnum(schema.Properties[property], field.Type)
			if field.Type.Kind() == reflect.Pointer && options != "omitzero" || field.Tag.Get("nullable") == "true" {
				schema.Properties[property] = orNull(schema.Properties[property])
			}
		}
	}
	for t, values := range enums {
		named[t.Name()] = &huma.Schema{Type: huma.TypeString, Enum: values}
	}
	named["DryRunEvent"].Required = nil // eventId stands in for the rest

	// What a request may leave out, an answer has filled in.
	named["Event"].Required = append(named["Event"].Required, "id", "labels")
	named["Endpoint"].Required = append(named["Endpoint"].Required, "kind", "events", "description", "isActive", "profile", "signing", "method", "timeoutMs",
		"retryDelaysMs", "auth", "retryAuthFailures", "filter", "bodyTemplate", "maxConcurrency", "rateLimit", "ordered", "autoRecover", "circuitBreaker")

	named["NewEndpoint"] = &huma.Schema{AnyOf: kinds}
	sentTo, polled, patch := named["NewHTTPEndpoint"], named["NewPollEndpoint"], named["EndpointPatch"]
	sentTo.Required, sentTo.Properties["kind"] = []string{"url"}, &huma.Schema{Type: huma.TypeString, Enum: enum(wire.KindHTTP)}
	polled.Required, polled.Properties["kind"].Enum = []string{"kind"}, enum(wire.KindPoll)
	maps.DeleteFunc(polled.Properties, func(name string, _ *huma.Schema) bool {
		return name == "url" || slices.Contains(webhook.NotForPolls, name)
	})
	delete(patch.Properties, "id")
	delete(patch.Properties, "kind")
	for name, property := range patch.Properties {
		if name != "url" && name != "secret" {
			patch.Properties[name] = orNull(property)
		}
	}
}
