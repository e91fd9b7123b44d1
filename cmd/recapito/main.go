// Command recapito is the webhook delivery service and its command line.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	_ "time/tzdata" // filters name time zones, and a container often has none

	"github.com/alecthomas/kong"

	"github.com/recapito-dev/recapito/internal/cli"
	"github.com/recapito-dev/recapito/internal/protocol"
)

// The exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitUnreachable = 3
)

type commands struct {
	Serve   serveCommand   `cmd:"" group:"Servers" help:"Run the API, the web pages and a worker. It needs no settings."`
	API     apiCommand     `cmd:"" group:"Servers" help:"Run the API and the web pages, on PostgreSQL and Redis."`
	Worker  workerCommand  `cmd:"" group:"Servers" help:"Run a worker, on PostgreSQL and Redis."`
	Migrate migrateCommand `cmd:"" group:"Servers" help:"Bring the database up to date, and exit."`
	Copy    cli.Copy       `cmd:"" group:"Servers" help:"Copy a stopped embedded deployment into an empty PostgreSQL."`
	Reseal  resealCommand  `cmd:"" group:"Servers" help:"Encrypt every stored secret with the current key, and exit."`

	Send       cli.Send       `cmd:"" group:"Calling the API" help:"Publish an event, or a file of them."`
	Relay      cli.Relay      `cmd:"" group:"Calling the API" help:"Publish the rows of an application's outbox table."`
	Events     cli.Events     `cmd:"" group:"Calling the API" help:"Read events; recall and erase."`
	EventTypes cli.EventTypes `cmd:"" group:"Calling the API" help:"Manage the catalogue of event types."`
	Endpoints  cli.Endpoints  `cmd:"" group:"Calling the API" help:"Manage endpoints."`
	Deliveries cli.Deliveries `cmd:"" group:"Calling the API" help:"Read the delivery log; retry, replay and cancel."`
	Keys       cli.Keys       `cmd:"" group:"Calling the API" help:"Manage tenant keys and portal links."`
	Listen     cli.Listen     `cmd:"" group:"Calling the API" help:"Run a local receiver that verifies, dedupes and prints webhooks."`

	Version kong.VersionFlag `help:"Print the version."`
}

func main() {
	// A variable that is set but empty, as compose files and .env files often leave one, means unset.
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "RECAPITO_") && strings.TrimSpace(value) == "" {
			_ = os.Unsetenv(name)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills

	parser := kong.Must(new(commands), kong.Name("recapito"), kong.Description("Recapito delivers webhooks: signed, retried and logged."),
		kong.Vars{"concurrency": strconv.Itoa(protocol.DefaultConcurrency), "version": version()},
		kong.BindTo(ctx, (*context.Context)(nil)), kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}))
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err != nil {
		fmt.Fprintf(os.Stderr, "recapito: %v\nRun it with --help to see how it is used.\n", err)
		os.Exit(exitUsage)
	}
	if err := command.Run(); err != nil {
		for line := range strings.Lines(strings.NewReplacer("X-Tenant-Id", "--tenant", "leave the header out", "leave it out", "ttlSeconds", "--ttl, in seconds").Replace(err.Error())) {
			fmt.Fprintln(os.Stderr, "recapito:", cli.Printable(strings.TrimSpace(line)))
		}
		if _, unreachable := errors.AsType[*url.Error](err); unreachable {
			fmt.Fprintln(os.Stderr, "Is the server running? Start it with recapito serve, or give its --url.")
			os.Exit(exitUnreachable)
		}
		if _, misused := errors.AsType[cli.UsageError](err); misused {
			os.Exit(exitUsage)
		}
		os.Exit(exitFailed)
	}
}

// release is set by the Makefile.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}
