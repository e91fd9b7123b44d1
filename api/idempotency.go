package api

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"reflect"

	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const idempotencyHeader = "Idempotency-Key"

// keepsAnswers is every POST but two. A publish's key is stored with its event. A dry run does nothing, and its answer has an event's data.
func (r route) keepsAnswers() bool {
	return r.method == post && !r.publishes() && r.out != reflect.TypeFor[wire.DryRun]()
}

// doOnce calls do, unless the call repeats an idempotency key.
func doOnce[In, Out any](c *call, in In, do func(*call, In) (Out, error)) (out Out, err error) {
	if c.key == "" {
		return do(c, in)
	}
	if err := webhook.CheckText(idempotencyHeader, c.key, 255); err != nil {
		return out, err
	}
	// The input is encoded again, so that its spacing and the order of its fields do not count.
	input, err := json.Marshal(in, webhook.Verbatim, json.Deterministic(true))
	if err != nil {
		return out, fmt.Errorf("encode a call's input: %w", err)
	}
	request := c.Request()
	once := service.Once{Caller: c.caller, Tenant: c.tenant, Key: c.key, Request: append([]byte(request.URL.Path+"\n"), input...)}
	out, repeat, err := service.DoOnce(c.ctx(), c.server.service, once, func(ctx context.Context) (Out, error) {
		c.SetRequest(request.WithContext(ctx))
		return do(c, in)
	})
	if repeat && err == nil {
		c.Response().Header().Set(wire.RepeatsHeader, "1")
	}
	return out, err
}
