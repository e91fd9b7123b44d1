package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/recapito-dev/recapito/internal/app"
)

type (
	serveCommand   struct{ app.Config }
	apiCommand     struct{ app.Config }
	workerCommand  struct{ app.Config }
	migrateCommand struct{ app.Storage }
	resealCommand  struct{ app.Storage }
)

func (c *serveCommand) Run(ctx context.Context) error  { return runServer(ctx, app.Serve, c.Config) }
func (c *apiCommand) Run(ctx context.Context) error    { return runServer(ctx, app.API, c.Config) }
func (c *workerCommand) Run(ctx context.Context) error { return runServer(ctx, app.Worker, c.Config) }

func runServer(ctx context.Context, role app.Role, config app.Config) error {
	if os.Getenv("GOGC") == "" {
		// Most of the time little is live, and a share of that would have the collector run without
		// pause. The ballast adds a fixed allowance. It is never touched, so it takes no memory.
		debug.SetGCPercent(50)
		defer runtime.KeepAlive(make([]byte, 13<<20))
	}
	return app.Run(ctx, role, config, os.Stdout, os.Stderr)
}

func (c *migrateCommand) Run(ctx context.Context) error {
	if err := app.Migrate(ctx, c.Storage); err != nil {
		return err
	}
	fmt.Println("The database is up to date.")
	return nil
}

func (c *resealCommand) Run(ctx context.Context) error {
	count, err := app.Reseal(ctx, c.Storage)
	if err == nil {
		fmt.Printf("Resealed %d secrets. Only the current key is needed now.\n", count)
	}
	return err
}
