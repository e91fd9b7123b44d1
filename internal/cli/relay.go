package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/recapito-dev/recapito/internal/app"
	"github.com/recapito-dev/recapito/internal/relay"
	"github.com/recapito-dev/recapito/internal/telemetry"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// Relay publishes the rows of an application's outbox.
type Relay struct {
	From        string `env:"RECAPITO_OUTBOX_URL" placeholder:"URL" help:"The application's database, as postgres://…"`
	FromFile    string `env:"RECAPITO_OUTBOX_URL_FILE" placeholder:"PATH" help:"Read that URL from a file."`
	PrintSchema bool   `help:"Print the SQL that makes the table recapito_outbox, and exit."`
	Connection
}

// Help gives kong the examples.
func (*Relay) Help() string {
	return `It runs until it is stopped. With a platform key or the admin key, each row goes to the tenant that it names.

Examples:

	recapito relay --print-schema | psql "$APP_DATABASE_URL"
	recapito relay --from "$APP_DATABASE_URL"`
}

// Run implements the command.
func (c *Relay) Run(ctx context.Context) error {
	if c.PrintSchema {
		_, err := fmt.Print(relay.Schema)
		return err
	}
	if err := app.ReadSettingFile("RECAPITO_OUTBOX_URL", c.FromFile, &c.From); err != nil {
		return err
	}
	if c.From = strings.TrimSpace(c.From); c.From == "" {
		return UsageError("give the application's database with --from, or --print-schema")
	}
	api, err := c.client()
	if err != nil {
		return err
	}
	// A RECAPITO_TENANT is there for other commands.
	if api.Tenant = webhook.AllTenants; c.Tenant != os.Getenv("RECAPITO_TENANT") && c.Tenant != api.Tenant {
		return UsageError("each row names its own tenant; leave --tenant out")
	}
	slog.SetDefault(telemetry.NewLogger(os.Stderr, slog.LevelInfo, c.JSON))
	return relay.Run(ctx, c.From, *api)
}
