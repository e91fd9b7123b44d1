package telemetry

import (
	"context"
	"log/slog"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Attempted counts, traces and logs an attempt.
func Attempted(ctx context.Context, d *webhook.Delivery, outcome webhook.Outcome, decision webhook.Decision) {
	attemptsByCode[outcome.ErrorCode].Inc()
	traceAttempt(ctx, d, outcome)
	level, message := slog.LevelInfo, "attempt failed"
	switch decision.Status {
	case wire.Succeeded:
		level, message = slog.LevelDebug, "delivered"
		began := d.ID.Time()
		if d.Event.DeliverAt.After(began) {
			began = d.Event.DeliverAt
		}
		publishToDelivery.Observe(outcome.FinishedAt.Sub(began).Seconds())
	case wire.DeadLetter:
		message = "dead letter"
		deadLettersMade.Inc()
	}
	if slog.Default().Enabled(ctx, level) {
		slog.Log(ctx, level, message, "delivery", d.ID, "tenant", d.Event.Tenant, "endpoint", d.EndpointID, "event", d.EventID(),
			"attempt", d.Attempts+1, "status_code", outcome.StatusCode, "error_code", outcome.ErrorCode, "error", outcome.ErrorMessage)
	}
}
