package queue

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
)

// A subscription is pinged, and given up when nothing has come for longestSilence.
const pingEvery, longestSilence = time.Second, 3 * time.Second

// channel carries the deployment's id, since channels are shared by all of a server's databases.
func (q *Queue) channel() string { return "recapito:" + q.deployment.String() + ":notifications" }

// Publish sends a notification to the process that listens, if one does.
func (q *Queue) Publish(ctx context.Context, notification protocol.Notification) error {
	message, err := json.Marshal(notification)
	if err != nil {
		return fmt.Errorf("encode a notification: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	return failed("publish a notification", q.redis.Publish(ctx, q.channel(), message).Err())
}

// Listen calls subscribed once, and then heard with each notification. It ends with ctx, or fails as soon as one may have been missed.
func (q *Queue) Listen(ctx context.Context, subscribed func(), heard func(protocol.Notification)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	dialing, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	subscription := q.redis.Subscribe(dialing, q.channel())
	go func() {
		defer subscription.Close()
		for loop.Sleep(ctx, pingEvery) && subscription.Ping(ctx) == nil {
			continue
		}
	}()
	for confirmed := false; ; confirmed = true {
		received, err := subscription.ReceiveTimeout(ctx, longestSilence)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return failed("listen for notifications", err)
		}
		if !confirmed {
			subscribed()
		}
		if message, ok := received.(*redis.Message); ok {
			var notification protocol.Notification
			if err := json.Unmarshal([]byte(message.Payload), &notification); err != nil {
				slog.Warn("could not read another process's notification", "error", err)
			} else {
				heard(notification)
			}
		}
	}
}
