// Package queue holds all that knows asynq and Redis: tasks, notifications, and the mirror that fills asynqmon's tabs.
package queue

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	redisTimeout = 2 * time.Second
	redisPause   = 500 * time.Millisecond
	// When connections go silent, each would cost a timeout to find out. Dropping the idle ones soon bounds that.
	longestIdle = 3 * time.Second
)

// Dialer makes Redis clients. It is an asynq.RedisConnOpt.
type Dialer func() redis.UniversalClient

// MakeRedisClient implements asynq.RedisConnOpt.
func (d Dialer) MakeRedisClient() any { return d() }

var redisScheme = regexp.MustCompile(`^(rediss?)(?:[-+](sentinel|cluster))?(://.*)$`)

// ParseURL reads redis:// and rediss:// URLs, and the same with -sentinel or -cluster after the scheme.
func ParseURL(text string) (Dialer, error) {
	parts := redisScheme.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return nil, errors.New("must start with redis://, rediss://, redis-sentinel:// or redis-cluster://")
	}
	text = parts[1] + parts[3]
	parsed, err := url.Parse(text)
	if err != nil {
		// The parser's own message quotes the password.
		return nil, errors.New("is not a valid URL; percent-encode special characters in the password")
	}
	switch {
	case parts[2] == "cluster":
		options, err := redis.ParseClusterURL(text)
		return func() redis.UniversalClient {
			o := *options
			o.ContextTimeoutEnabled, o.ConnMaxIdleTime = true, cmp.Or(o.ConnMaxIdleTime, longestIdle)
			o.Dialer = verifyEachHost(o.TLSConfig)
			return redis.NewClusterClient(&o)
		}, err
	case parts[2] == "sentinel" || parsed.Query().Has("master_name"):
		options, err := redis.ParseFailoverURL(text)
		if err == nil && options.MasterName == "" {
			err = errors.New("needs ?master_name= for Sentinel")
		}
		return func() redis.UniversalClient {
			o := *options
			o.ContextTimeoutEnabled, o.ConnMaxIdleTime = true, cmp.Or(o.ConnMaxIdleTime, longestIdle)
			o.Dialer = verifyEachHost(o.TLSConfig)
			return redis.NewFailoverClient(&o)
		}, err
	}
	options, err := redis.ParseURL(text)
	return func() redis.UniversalClient {
		o := *options
		o.ContextTimeoutEnabled, o.ConnMaxIdleTime = true, cmp.Or(o.ConnMaxIdleTime, longestIdle)
		return redis.NewClient(&o)
	}, err
}

// verifyEachHost checks a certificate against the host that is dialled, or the URL's. go-redis would check every
// Sentinel, master and node against the URL's host alone.
func verifyEachHost(config *tls.Config) func(ctx context.Context, network, address string) (net.Conn, error) {
	if config == nil {
		return nil
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: redisTimeout}, Config: config.Clone()}
		dialer.Config.ServerName = ""
		connection, err := dialer.DialContext(ctx, network, address)
		if _, wrongName := errors.AsType[x509.HostnameError](err); wrongName {
			dialer.Config = config // nodes that announce addresses often share one certificate
			return dialer.DialContext(ctx, network, address)
		}
		return connection, err
	}
}

// Error is a failure of Redis, or of the way to it.
type Error struct {
	doing string
	cause error
}

func (e *Error) Error() string { return e.doing + " in Redis: " + e.cause.Error() }

func (e *Error) Unwrap() error { return e.cause }

func failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	return &Error{doing, err}
}

// libraryLog passes asynq's and go-redis's complaints to slog, where repeats are dropped.
type libraryLog struct{}

func (libraryLog) Printf(_ context.Context, format string, args ...any) {
	slog.Warn("Redis client", "detail", fmt.Sprintf(format, args...))
}
func (libraryLog) Debug(...any)        {}
func (libraryLog) Info(...any)         {}
func (libraryLog) Warn(args ...any)    { slog.Debug("asynq", "detail", fmt.Sprint(args...)) } // it warns of every dead letter
func (libraryLog) Error(args ...any)   { slog.Warn("asynq", "detail", fmt.Sprint(args...)) }
func (l libraryLog) Fatal(args ...any) { l.Error(args...) }
