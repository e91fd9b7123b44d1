package api

import (
	"context"

	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// notForPortals keeps named secrets from portal links, whatever their scopes.
func notForPortals(h handler) handler {
	serve := h.serve
	h.serve = func(c *call) error {
		if c.caller.IsPortal() {
			return webhook.Forbidden("a portal link cannot list, set or delete named secrets; use a tenant key")
		}
		return serve(c)
	}
	return h
}

// The adapters below fit the service's methods, which take the tenant and then an id, an input or both.

func withInput[In, Out any](do func(context.Context, string, In) (Out, error)) handler {
	return handle(func(c *call, in In) (Out, error) { return do(c.ctx(), c.tenant, in) })
}

func withID[Out any](do func(context.Context, string, string) (Out, error)) handler {
	return handle(func(c *call, _ none) (Out, error) { return do(c.ctx(), c.tenant, c.id) })
}

func withBoth[In, Out any](do func(context.Context, string, string, In) (Out, error)) handler {
	return handle(func(c *call, in In) (Out, error) { return do(c.ctx(), c.tenant, c.id, in) })
}

func withCaller[In, Out any](do func(context.Context, service.Caller, string, string, In) (Out, error)) handler {
	return handle(func(c *call, in In) (Out, error) { return do(c.ctx(), c.caller, c.tenant, c.id, in) })
}

func silent(do func(context.Context, string, string) error) handler {
	return handle(func(c *call, _ none) (none, error) { return none{}, do(c.ctx(), c.tenant, c.id) })
}

func withCallerAndID[Out any](do func(context.Context, service.Caller, string, string) (Out, error)) handler {
	return handle(func(c *call, _ none) (Out, error) { return do(c.ctx(), c.caller, c.tenant, c.id) })
}

func silentWithCaller(do func(context.Context, service.Caller, string, string) error) handler {
	return handle(func(c *call, _ none) (none, error) { return none{}, do(c.ctx(), c.caller, c.tenant, c.id) })
}
