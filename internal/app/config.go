// Package app wires the parts into a running process.
package app

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/internal/egress"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/telemetry"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// Role is what a process does.
type Role struct {
	Name        string
	API, Worker bool
}

// The roles.
var (
	Serve  = Role{Name: "serve", API: true, Worker: true}
	API    = Role{Name: "api", API: true}
	Worker = Role{Name: "worker", Worker: true}
)

// Config is every setting of a server. Each is a flag and a variable.
type Config struct {
	Listen string `env:"RECAPITO_LISTEN" placeholder:"HOST:PORT" help:"By default 127.0.0.1:8080, and none for a worker."`
	Storage
	RedisURL            string         `env:"RECAPITO_REDIS_URL" placeholder:"URL" help:"redis://, rediss://, redis-sentinel:// or redis-cluster://; by default in this process."`
	RedisURLFile        string         `env:"RECAPITO_REDIS_URL_FILE" placeholder:"PATH" help:"Read that URL from a file."`
	AdminKey            string         `env:"RECAPITO_ADMIN_KEY" placeholder:"KEY" help:"At least 24 characters. Generated with SQLite."`
	AdminKeyFile        string         `env:"RECAPITO_ADMIN_KEY_FILE" placeholder:"PATH" help:"Read that key from a file."`
	AllowNetworks       []string       `env:"RECAPITO_ALLOW_NETWORKS" placeholder:"CIDR" help:"Networks that the URL guard lets through."`
	AllowHTTP           bool           `env:"RECAPITO_ALLOW_HTTP" help:"Accept http:// URLs."`
	Dev                 bool           `env:"RECAPITO_DEV" help:"Allow http://, loopback and private networks."`
	Proxy               string         `env:"RECAPITO_PROXY" placeholder:"URL" help:"An http://, https:// or socks5:// proxy for every webhook and token request."`
	EndpointDefaults    string         `env:"RECAPITO_ENDPOINT_DEFAULTS" placeholder:"JSON" help:"Settings for each new endpoint that does not give them, such as {\"profile\": \"standard\"}."`
	PublicURL           string         `env:"RECAPITO_PUBLIC_URL" placeholder:"URL" help:"The base of portal links; by default the listen address."`
	PortalOrigins       []string       `env:"RECAPITO_PORTAL_ORIGINS" placeholder:"ORIGIN" help:"The sites that may frame the portal, such as https://app.example.com."`
	PortalName          string         `env:"RECAPITO_PORTAL_NAME" placeholder:"NAME" help:"The name that customers see in the portal."`
	PortalLogo          string         `env:"RECAPITO_PORTAL_LOGO" placeholder:"PATH" help:"An image file for the portal, of up to 1 MiB."`
	PortalColor         string         `env:"RECAPITO_PORTAL_COLOR" placeholder:"HEX" help:"The portal's colour, such as #0d7549."`
	Concurrency         int            `env:"RECAPITO_CONCURRENCY" default:"${concurrency}" help:"Attempts in flight in one worker; fewer if its open-file limit is low."`
	DisableAfter        time.Duration  `env:"RECAPITO_DISABLE_AFTER" placeholder:"DURATION" help:"Switch off an endpoint that has only failed for this long."`
	FailingAfter        *time.Duration `env:"RECAPITO_FAILING_AFTER" placeholder:"DURATION" help:"How long an endpoint has only failed before webhook.endpoint_failing; by default 1m."`
	OperatorTenant      string         `env:"RECAPITO_OPERATOR_TENANT" placeholder:"ID" help:"A tenant whose endpoints can subscribe to every tenant's notices."`
	Retention           *time.Duration `env:"RECAPITO_RETENTION" placeholder:"DURATION" help:"How long finished deliveries and events are kept; by default 720h, or longer if a process was last given more."`
	DeadLetterRetention *time.Duration `env:"RECAPITO_DEAD_LETTER_RETENTION" placeholder:"DURATION" help:"How long dead letters are kept; by default 2160h, or longer if a process was last given more."`
	LogLevel            string         `env:"RECAPITO_LOG_LEVEL" default:"info" help:"debug, info, warn or error."`
	LogFormat           string         `env:"RECAPITO_LOG_FORMAT" default:"text" help:"text or json."`
}

const (
	// DefaultListen is where serve and api listen.
	DefaultListen   = "127.0.0.1:8080"
	maxConcurrency  = 100_000
	maxFailingAfter = 30 * 24 * time.Hour
)

func (c *Config) settle() error {
	return errors.Join(c.Storage.settle(), ReadSettingFile("RECAPITO_REDIS_URL", c.RedisURLFile, &c.RedisURL),
		ReadSettingFile("RECAPITO_ADMIN_KEY", c.AdminKeyFile, &c.AdminKey))
}

// check refuses settings that role cannot run with, naming each by its variable.
func (c *Config) check(role Role) error {
	var faults []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			faults = append(faults, fmt.Errorf(format, args...))
		}
	}
	require(role == Serve || !c.embedded() && c.RedisURL != "",
		"recapito %s needs PostgreSQL and Redis: set RECAPITO_DATABASE_URL and RECAPITO_REDIS_URL, or run recapito serve", role.Name)
	require(c.embedded() || c.AdminKey != "" || !role.API, "RECAPITO_ADMIN_KEY: is required with PostgreSQL; make one with: openssl rand -hex 24")
	require(c.embedded() || c.EncryptionKey != "", "RECAPITO_ENCRYPTION_KEY: is required with PostgreSQL; make one with: openssl rand -base64 32")
	require(c.Concurrency >= 1 && c.Concurrency <= maxConcurrency, "RECAPITO_CONCURRENCY: is %d; it must be from 1 to %d", c.Concurrency, maxConcurrency)
	require(c.DisableAfter >= 0, "RECAPITO_DISABLE_AFTER: is %v; give a duration such as 72h, or leave it unset", c.DisableAfter)
	require(c.FailingAfter == nil || *c.FailingAfter >= time.Millisecond && *c.FailingAfter <= maxFailingAfter,
		"RECAPITO_FAILING_AFTER: is %v; give a duration from 1ms to %v, such as 5m", c.FailingAfter, maxFailingAfter)
	require(c.Retention == nil || *c.Retention >= time.Second, "RECAPITO_RETENTION: is %v; give a duration of at least 1s, such as 720h", c.Retention)
	require(c.DeadLetterRetention == nil || *c.DeadLetterRetention >= time.Second, "RECAPITO_DEAD_LETTER_RETENTION: is %v; give a duration of at least 1s, such as 2160h", c.DeadLetterRetention)
	if c.PublicURL != "" {
		u, err := url.Parse(c.PublicURL)
		require(err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment == "",
			"RECAPITO_PUBLIC_URL: must be a URL without a path, such as https://webhooks.example.com")
	}
	if c.AdminKey = strings.TrimSpace(c.AdminKey); c.AdminKey != "" {
		faults = append(faults, webhook.CheckToken("RECAPITO_ADMIN_KEY", c.AdminKey))
	}
	if c.OperatorTenant = strings.TrimSpace(c.OperatorTenant); c.OperatorTenant != "" {
		faults = append(faults, webhook.CheckTenant("RECAPITO_OPERATOR_TENANT", c.OperatorTenant))
	}
	return errors.Join(faults...)
}

func (c *Config) guard() (egress.Guard, error) {
	guard := egress.Guard{AllowHTTP: c.AllowHTTP, Dev: c.Dev}
	for text := range strings.FieldsSeq(strings.Join(c.AllowNetworks, " ")) {
		network, err := netip.ParsePrefix(text)
		if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
			network, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return guard, fmt.Errorf("RECAPITO_ALLOW_NETWORKS: %q is not a CIDR such as 10.1.0.0/16", text)
		}
		guard.AllowNetworks = append(guard.AllowNetworks, network)
	}
	return guard, nil
}

func (c *Config) proxy() (*egress.Proxy, error) {
	proxy, err := egress.ParseProxy(c.Proxy)
	if err != nil {
		return nil, fmt.Errorf("RECAPITO_PROXY: %w", err)
	}
	return proxy, nil
}

func (c *Config) endpointDefaults() (webhook.Defaults, error) {
	defaults, err := webhook.ParseDefaults([]byte(cmp.Or(c.EndpointDefaults, "{}")))
	if err != nil {
		return defaults, errors.New("RECAPITO_ENDPOINT_DEFAULTS: " + strings.TrimPrefix(err.Error(), "body: "))
	}
	return defaults, nil
}

func (c *Config) logger(out io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(c.LogLevel)); err != nil {
		return nil, fmt.Errorf("RECAPITO_LOG_LEVEL: %q is not one of debug info warn error", c.LogLevel)
	}
	format, err := webhook.Choose("RECAPITO_LOG_FORMAT", c.LogFormat, "text", "json")
	return telemetry.NewLogger(out, level, format == "json"), err
}

func (c *Config) retention() store.Retention {
	return store.Retention{Finished: webhook.ValueOr(c.Retention, 0), DeadLetters: webhook.ValueOr(c.DeadLetterRetention, 0)}
}

func (c *Config) notices() store.NoticeSettings {
	return store.NoticeSettings{OperatorTenant: c.OperatorTenant, FailingAfter: webhook.ValueOr(c.FailingAfter, 0)}
}

func (c *Config) address(role Role) string {
	if role.API {
		return cmp.Or(c.Listen, DefaultListen)
	}
	return c.Listen
}
