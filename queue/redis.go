// Package queue holds all that knows asynq's and Redis's ways: the worker, the leader that releases
// deliveries into tasks, the notification between processes, and the tasks that fill asynqmon's tabs.
package queue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/mod/semver"
)

const (
	minRedisVersion = "6.2"
	redisTimeout    = 2 * time.Second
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
			o.ContextTimeoutEnabled = true
			return redis.NewClusterClient(&o)
		}, err
	case parts[2] == "sentinel" || parsed.Query().Has("master_name"):
		options, err := redis.ParseFailoverURL(text)
		if err == nil && options.MasterName == "" {
			err = errors.New("needs ?master_name= for Sentinel")
		}
		return func() redis.UniversalClient {
			o := *options
			o.ContextTimeoutEnabled = true
			return redis.NewFailoverClient(&o)
		}, err
	}
	options, err := redis.ParseURL(text)
	return func() redis.UniversalClient {
		o := *options
		o.ContextTimeoutEnabled = true
		return redis.NewClient(&o)
	}, err
}

// Check refuses a server that asynq cannot work with. One that does not answer is only warned of,
// since events are accepted without Redis. It uses INFO, because managed servers forbid CONFIG.
func (q *Queue) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	if err := q.redis.Ping(ctx).Err(); redis.IsAuthError(err) {
		return fmt.Errorf("the server refused the user or password: %w", err)
	} else if err != nil {
		slog.Warn("RECAPITO_REDIS_URL does not answer; deliveries wait until it does", "error", err)
		return nil
	}
	info, err := q.redis.Info(ctx).Result()
	if err != nil {
		slog.Warn("could not check Redis's version and eviction policy", "error", err)
		return nil
	}
	_, isCluster := q.redis.(*redis.ClusterClient)
	return checkInfo(info, isCluster)
}

func checkInfo(info string, dialedAsCluster bool) error {
	field := func(name string) string {
		_, rest, _ := strings.Cut(info, "\n"+name+":")
		value, _, _ := strings.Cut(rest, "\r")
		return value
	}
	version, policy := field("redis_version"), field("maxmemory_policy")
	switch {
	case version != "" && semver.Compare("v"+version, "v"+minRedisVersion) < 0:
		return fmt.Errorf("the server is Redis %s; use %s or later", version, minRedisVersion)
	case strings.HasPrefix(policy, "allkeys"):
		return fmt.Errorf("the server's maxmemory-policy is %s, which evicts tasks; set it to noeviction", policy)
	case field("cluster_enabled") == "1" && !dialedAsCluster:
		return errors.New("the server is part of a cluster; start the URL with redis-cluster://")
	case strings.HasPrefix(policy, "volatile"):
		slog.Warn("Redis may evict asynqmon's statistics; set its maxmemory-policy to noeviction", "policy", policy)
	}
	return nil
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
