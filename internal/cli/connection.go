// Package cli is the commands that call the API from a terminal, and the local receiver.
package cli

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"net/url"
	"os"
	"reflect"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/recapito-dev/recapito/client"
	"github.com/recapito-dev/recapito/internal/app"
)

// defaultTenant is whom the admin key acts for unless another is named.
const defaultTenant = "default"

// Connection is the flags of every command that calls the API.
type Connection struct {
	URL          string `env:"RECAPITO_URL" group:"Connection" placeholder:"URL" help:"The server; by default the one that uses the data folder."`
	Key          string `env:"RECAPITO_KEY" group:"Connection" placeholder:"KEY" help:"A tenant key, or a platform key."`
	KeyFile      string `env:"RECAPITO_KEY_FILE" group:"Connection" placeholder:"PATH" help:"Read that key from a file."`
	AdminKey     string `env:"RECAPITO_ADMIN_KEY" group:"Connection" placeholder:"KEY" help:"The admin key; by default the data folder's."`
	AdminKeyFile string `env:"RECAPITO_ADMIN_KEY_FILE" group:"Connection" placeholder:"PATH" help:"Read the admin key from a file."`
	Tenant       string `env:"RECAPITO_TENANT" group:"Connection" short:"t" placeholder:"ID" help:"Whom the admin key acts for; by default \"default\"."`
	DataDir      string `env:"RECAPITO_DATA_DIR" group:"Connection" default:"./recapito-data" help:"The data folder of a local recapito serve."`
	JSON         bool   `help:"Print JSON for scripts: one value to a line."`
}

func (c *Connection) client() (*client.Client, error) {
	kept := func(name string) string {
		text, _ := app.ReadDataFile(c.DataDir, name) // without it, the default or the error below applies
		return text
	}
	api := &client.Client{URL: cmp.Or(c.URL, kept(app.URLFile), "http://"+app.DefaultListen), Key: strings.TrimSpace(c.Key), Tenant: c.Tenant}
	server, err := url.Parse(api.URL)
	if err != nil || server.Host == "" || server.Scheme != "http" && server.Scheme != "https" {
		return nil, UsageError("--url: must be a full URL, such as http://127.0.0.1:8080")
	}
	keyFlag := c.Key != os.Getenv("RECAPITO_KEY") || c.KeyFile != os.Getenv("RECAPITO_KEY_FILE")
	if c.Key == os.Getenv("RECAPITO_KEY") {
		if err := app.ReadSettingFile("RECAPITO_KEY", c.KeyFile, &api.Key); err != nil {
			return nil, err
		}
	}
	// A flag beats the other kind of key in the environment.
	adminFlag := c.AdminKey != os.Getenv("RECAPITO_ADMIN_KEY") || c.AdminKeyFile != os.Getenv("RECAPITO_ADMIN_KEY_FILE")
	if api.Key != "" && (!adminFlag || keyFlag) {
		return api, nil
	}
	api.Key, api.Tenant = strings.TrimSpace(c.AdminKey), cmp.Or(c.Tenant, defaultTenant)
	if c.AdminKey == os.Getenv("RECAPITO_ADMIN_KEY") {
		if err := app.ReadSettingFile("RECAPITO_ADMIN_KEY", c.AdminKeyFile, &api.Key); err != nil {
			return nil, err
		}
	}
	// The local server's key is never sent to another machine.
	if addr, _ := netip.ParseAddr(server.Hostname()); api.Key == "" && (c.URL == "" || addr.IsLoopback() || server.Hostname() == "localhost") {
		api.Key = kept(app.AdminKeyFile)
	}
	if api.Key == "" {
		return nil, errors.New("no key: set RECAPITO_KEY or RECAPITO_ADMIN_KEY, or run this in the folder where recapito serve runs")
	}
	return api, nil
}

// Session is what a command works with.
type Session struct {
	ctx  context.Context //nolint:containedctx // it lives for one command
	api  *client.Client
	json bool
}

// ProvideSession gives kong the Session that the commands' Run methods take.
func (c *Connection) ProvideSession(ctx context.Context) (*Session, error) {
	api, err := c.client()
	return &Session{ctx: ctx, api: api, json: c.JSON}, err
}

// AfterApply is kong's hook, and refuses an empty flag. Taken for the default, one that came from an
// unset shell variable could choose another tenant, the admin key, or every delivery.
func (*Connection) AfterApply(parsed *kong.Context) error {
	for _, step := range parsed.Path {
		if flag := step.Flag; flag != nil && flag.Target.Kind() == reflect.String && strings.TrimSpace(flag.Target.String()) == "" {
			return UsageError("--" + flag.Name + " is empty; give it a value, or leave it out")
		}
	}
	return nil
}
