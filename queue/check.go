package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/mod/semver"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
)

const (
	minRedisVersion = "6.0"
	// ownershipKey has the id of the deployment that uses the queue. It lasts ownershipLength after its last process.
	ownershipKey    = keyPrefix + "deployment"
	ownershipLength = 5 * time.Second
)

var errShared = errors.New("another deployment, with another database, uses this Redis database, and each would take the other's tasks; " +
	"give this one a Redis of its own, or another number at the URL's end, such as /1")

// Check refuses a server that Recapito cannot work with. One that does not answer is only warned of,
// since events are accepted without Redis. It uses INFO, because managed servers forbid CONFIG.
func (q *Queue) Check(ctx context.Context) error {
	briefly, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	if err := q.redis.Ping(briefly).Err(); redis.IsAuthError(err) {
		return fmt.Errorf("the server refused the user or password: %w", err)
	} else if err != nil {
		slog.Warn("RECAPITO_REDIS_URL does not answer; deliveries wait until it does", "error", err)
		return nil
	}
	_, isCluster := q.redis.(*redis.ClusterClient)
	if info, err := q.redis.Info(briefly).Result(); err != nil {
		slog.Warn("could not check Redis's version and eviction policy", "error", err)
	} else if err := checkInfo(info, isCluster); err != nil {
		return err
	}
	listening, stop := context.WithCancel(ctx)
	defer stop()
	if err := cmp.Or(q.Publish(ctx, protocol.Notification{}), q.Listen(listening, stop, func(protocol.Notification) {})); isForbidden(err) {
		return fmt.Errorf("the user may not use channels; allow it with ACL SETUSER <user> &recapito:* +@pubsub: %w", err)
	}
	return q.Register(ctx)
}

func isForbidden(err error) bool { return redis.HasErrorPrefix(err, "NOPERM") }

// Register takes the queue, waiting out the ownership of a deployment that has just stopped, and lists it for asynqmon.
func (q *Queue) Register(ctx context.Context) error {
	err := q.HoldOwnership(ctx)
	for deadline := time.Now().Add(ownershipLength + time.Second); errors.Is(err, errShared) && time.Now().Before(deadline) && loop.Sleep(ctx, redisPause); {
		err = q.HoldOwnership(ctx)
	}
	if err == nil {
		_, err = q.list(ctx)
	}
	if errors.Is(err, errShared) {
		return err
	} else if isForbidden(err) {
		return fmt.Errorf("the user needs scripts and the keys asynq:*: %w", err)
	}
	return nil // any other fault may pass, and the coordinator logs it until it does
}

// list adds the queue to asynq's list of queues, which asynq itself does only once, and reports whether it was missing.
func (q *Queue) list(ctx context.Context) (wasMissing bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	added, err := q.redis.SAdd(ctx, allQueuesKey, Name).Result()
	return added > 0, failed("list the queue", err)
}

var holdOwnership = redis.NewScript(`
local owner = redis.call("GET", KEYS[1])
if owner and owner ~= ARGV[1] then return 0 end
redis.call("SET", KEYS[1], ARGV[1], "PX", ARGV[2])
return 1`)

// HoldOwnership keeps the queue for this deployment for a few seconds more. It fails if Redis takes no writes, or another deployment has the queue.
func (q *Queue) HoldOwnership(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	ours, err := holdOwnership.Run(ctx, q.redis, []string{ownershipKey}, q.deployment.String(), ownershipLength.Milliseconds()).Bool()
	if err != nil {
		return failed("take the queue for this deployment", err)
	}
	if q.shared.Store(!ours); !ours {
		return errShared
	}
	return nil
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
