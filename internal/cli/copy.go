package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"

	"github.com/recapito-dev/recapito/internal/app"
)

// Copy moves an embedded deployment to PostgreSQL.
type Copy struct {
	From string `required:"" placeholder:"DATA_DIR" help:"The data folder of a recapito serve that has stopped."`
	app.Storage
}

// Help gives kong the examples.
func (*Copy) Help() string {
	return `It copies everything or nothing, so after an interruption just run it again.

Examples:

	recapito copy --from recapito-data --database-url postgres://user:password@host/name`
}

// Run implements the command.
func (c *Copy) Run(ctx context.Context) error {
	const rowsPerStep = 1000
	var bar *progressbar.ProgressBar
	rows := 0
	copied, err := app.Copy(ctx, c.From, c.Storage, func(done, total int) {
		if rows = done; bar == nil {
			bar = progressBar(int64(total), progressbar.OptionSetDescription("Copying rows"))
		}
		if done%rowsPerStep == 0 {
			_ = bar.Set(done)
		}
	})
	if bar != nil {
		_ = bar.Clear()
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return errors.New("interrupted; run it again")
	case err != nil:
		return err
	case copied.Before:
		fmt.Println("This data folder has been copied there already. Nothing was changed.")
	default:
		fmt.Printf("Copied %s rows.\n", humanize.Comma(int64(rows)))
	}
	fmt.Println("Start recapito on PostgreSQL with the settings of this copy, and those that you served the folder with.")
	if copied.EncryptionKeyFile != "" {
		fmt.Println("  It needs the encryption key:  RECAPITO_ENCRYPTION_KEY_FILE=" + copied.EncryptionKeyFile)
	}
	if copied.AdminKeyFile != "" {
		fmt.Println("  To keep the admin key:        RECAPITO_ADMIN_KEY_FILE=" + copied.AdminKeyFile)
	}
	fmt.Println("Do not serve the folder again: it would send the waiting deliveries a second time.")
	return nil
}
