package api

import (
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/queue"
	"github.com/recapito-dev/recapito/wire"
)

var (
	errNoRedis  = &webhook.Refusal{Status: http.StatusServiceUnavailable, Code: "UNAVAILABLE", Problem: "Redis did not answer; try again"}
	errNoRoute  = &webhook.Refusal{Status: http.StatusNotFound, Code: "NOT_FOUND", Problem: "no such path; /docs lists them"}
	errNoMethod = &webhook.Refusal{Status: http.StatusMethodNotAllowed, Code: "METHOD_NOT_ALLOWED", Problem: "this path takes another method; see the Allow header"}
)

// renderError is the one place that turns an error into an answer. Only a refusal's text reaches the caller.
func renderError(err error, c echo.Context) {
	if c.Response().Committed {
		return
	}
	refusal, expected := service.Explain(err)
	switch _, ofRedis := errors.AsType[*queue.Error](err); {
	case errors.Is(err, echo.ErrNotFound):
		refusal, expected = errNoRoute, true
	case errors.Is(err, echo.ErrMethodNotAllowed):
		refusal, expected = errNoMethod, true
	case ofRedis:
		refusal = errNoRedis
	}
	if !expected && c.Request().Context().Err() == nil {
		slog.Warn("could not answer a request", "route", c.Path(), "error", err)
	}
	header := c.Response().Header()
	if refusal.Status == http.StatusServiceUnavailable || refusal.Status == http.StatusTooManyRequests {
		header.Set("Retry-After", "1")
	}
	if refusal.Status == http.StatusUnauthorized && header.Get("WWW-Authenticate") == "" {
		header.Set("WWW-Authenticate", "Bearer")
	}
	_ = writeJSON(c, refusal.Status, wire.Error{ // fails only when the caller has gone
		StatusCode: refusal.Status, Code: refusal.Code, Message: refusal.Error(), Path: c.Request().URL.EscapedPath(), Timestamp: wire.Time(time.Now()),
	})
}

func logPanic(c echo.Context, err error, stack []byte) error {
	slog.Error("a request panicked", "route", c.Path(), "error", err, "stack", string(stack))
	return service.ErrInternal
}
