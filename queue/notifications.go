package queue

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// A subscription is pinged, and given up when nothing has come for longestSilence.
const pingEvery, longestSilence = time.Second, 3 * time.Second

// The channels. Notifications go to the leader, and it passes on to every API process which poll endpoints have had a wake.
const notificationsChannel, pollsChannel = "notifications", "polls"

// channel carries the deployment's id, since channels are shared by all of a server's databases.
func (q *Queue) channel(name string) string { return "recapito:" + q.deployment.String() + ":" + name }

// Publish sends a notification to the process that listens, if one does.
func (q *Queue) Publish(ctx context.Context, notification protocol.Notification) error {
	return publish(ctx, q, notificationsChannel, notification)
}

// Listen calls subscribed once, and then heard with each notification. It ends with ctx, or fails as soon as one may have been missed.
func (q *Queue) Listen(ctx context.Context, subscribed func(), heard func(protocol.Notification)) error {
	return listen(ctx, q, notificationsChannel, subscribed, heard)
}

// WakePollers tells the polls that wait for these endpoints to look again.
func (q *Queue) WakePollers(ctx context.Context, endpoints []webhook.ID) error {
	return publish(ctx, q, pollsChannel, endpoints)
}

// ListenForPollers is Listen for what WakePollers sends.
func (q *Queue) ListenForPollers(ctx context.Context, heard func(endpoints []webhook.ID)) error {
	return listen(ctx, q, pollsChannel, func() {}, heard)
}

func publish[T any](ctx context.Context, q *Queue, channel string, message T) error {
	encoded, err := json.Marshal(message)
	if err != nil {
		return fmt.Errorf("encode a message about %s: %w", channel, err)
	}
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	return failed("publish "+channel, q.redis.Publish(ctx, q.channel(channel), encoded).Err())
}

func listen[T any](ctx context.Context, q *Queue, channel string, subscribed func(), heard func(T)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	dialing, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	subscription := q.redis.Subscribe(dialing, q.channel(channel))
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
			return failed("listen for "+channel, err)
		}
		if !confirmed {
			subscribed()
		}
		if message, ok := received.(*redis.Message); ok {
			var decoded T
			if err := json.Unmarshal([]byte(message.Payload), &decoded); err != nil {
				slog.Warn("could not read another process's message", "channel", channel, "error", err)
			} else {
				heard(decoded)
			}
		}
	}
}
