// Package app wires the parts into a running process.
package app

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/internal/egress"
	"github.com/recapito-dev/recapito/internal/seal"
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

// Storage says where the data is, and what opens it.
type Storage struct {
	DatabaseURL       string   `env:"RECAPITO_DATABASE_URL" placeholder:"URL" help:"postgres://…; by default SQLite in the data folder."`
	DatabaseURLFile   string   `env:"RECAPITO_DATABASE_URL_FILE" placeholder:"PATH" help:"Read that URL from a file."`
	DatabaseSchema    string   `env:"RECAPITO_DATABASE_SCHEMA" placeholder:"NAME" help:"The PostgreSQL schema; by default recapito, or where the tables already are."`
	DataDir           string   `env:"RECAPITO_DATA_DIR" default:"./recapito-data" help:"Holds the SQLite database and the generated keys."`
	EncryptionKey     string   `env:"RECAPITO_ENCRYPTION_KEY" placeholder:"KEY" help:"Base64 of 32 bytes; seals stored secrets. Generated with SQLite."`
	EncryptionKeyFile string   `env:"RECAPITO_ENCRYPTION_KEY_FILE" placeholder:"PATH" help:"Read that key from a file."`
	DecryptionKeys    []string `env:"RECAPITO_DECRYPTION_KEYS" placeholder:"KEY" help:"Other keys that may open stored secrets, during a rotation."`
}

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

func (s Storage) embedded() bool { return s.DatabaseURL == "" }

// schemaName is what needs no quotes in SQL, so that it means the same wherever an operator types it.
var schemaName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,62}$`)

// settle reads the settings that are in files, and checks them.
func (s *Storage) settle() error {
	s.DatabaseURL, s.DatabaseSchema = strings.TrimSpace(s.DatabaseURL), strings.TrimSpace(s.DatabaseSchema)
	err := errors.Join(ReadSettingFile("RECAPITO_DATABASE_URL", s.DatabaseURLFile, &s.DatabaseURL),
		ReadSettingFile("RECAPITO_ENCRYPTION_KEY", s.EncryptionKeyFile, &s.EncryptionKey))
	switch {
	case err != nil:
		return err
	case !s.embedded() && !strings.HasPrefix(s.DatabaseURL, "postgres://") && !strings.HasPrefix(s.DatabaseURL, "postgresql://"):
		return errors.New("RECAPITO_DATABASE_URL: must start with postgres://; leave it unset for SQLite")
	case s.DatabaseSchema != "" && s.embedded():
		return errors.New("RECAPITO_DATABASE_SCHEMA: is for PostgreSQL; set RECAPITO_DATABASE_URL too, or leave it unset for SQLite")
	case s.DatabaseSchema != "" && (!schemaName.MatchString(s.DatabaseSchema) || strings.HasPrefix(s.DatabaseSchema, "pg_")):
		return fmt.Errorf("RECAPITO_DATABASE_SCHEMA: is %q; use up to 63 lower-case letters, digits and _, not starting with a digit or pg_", s.DatabaseSchema)
	}
	return nil
}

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
	if role.API {
		_, err := c.portal()
		faults = append(faults, err)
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

func (s Storage) sealer() (*seal.Sealer, error) {
	current, err := parseKey("RECAPITO_ENCRYPTION_KEY", s.EncryptionKey)
	others := make([]seal.Key, len(s.DecryptionKeys))
	for i, text := range s.DecryptionKeys {
		var otherErr error
		others[i], otherErr = parseKey("RECAPITO_DECRYPTION_KEYS", text)
		err = cmp.Or(err, otherErr)
	}
	if err != nil {
		return nil, err
	}
	return seal.New(current, others...)
}

func parseKey(variable, text string) (key seal.Key, err error) {
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	if err != nil || len(decoded) != len(key) {
		return key, fmt.Errorf("%s: must be the base64 of 32 bytes; make one with: openssl rand -base64 32", variable)
	}
	return seal.Key(decoded), nil
}
