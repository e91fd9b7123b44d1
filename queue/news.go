package queue

import (
	"context"
	"log/slog"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
)

const maxUnreadNews = 100_000

// mailbox gathers notification until it is taken. It never blocks, and drops what does not fit.
type mailbox struct {
	mu           sync.Mutex
	notification protocol.Notification
	arrived      loop.Signal
}

func newMailbox() *mailbox { return &mailbox{arrived: loop.NewSignal()} }

func (m *mailbox) put(notification protocol.Notification) {
	m.mu.Lock()
	if m.notification.Size() < maxUnreadNews {
		m.notification.Add(notification)
	}
	m.mu.Unlock()
	m.arrived.Raise()
}

func (m *mailbox) take() (notification protocol.Notification) {
	m.mu.Lock()
	defer m.mu.Unlock()
	notification, m.notification = m.notification, protocol.Notification{}
	return notification
}

// Report passes notification to the leader. It never waits for Redis.
func (q *Queue) Report(notification protocol.Notification) {
	if notification.Size() == 0 && !notification.Workers {
		return
	}
	if inbox := q.inbox.Load(); inbox != nil {
		inbox.put(notification)
	} else {
		q.outbox.put(notification)
	}
}

// SendNews publishes what is reported, until ctx ends and once more then.
func (q *Queue) SendNews(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-q.outbox.arrived:
		case <-ctx.Done():
		}
		if notification := q.outbox.take(); notification.Size() > 0 || notification.Workers {
			if err := q.publish(context.WithoutCancel(ctx), notification); err != nil {
				slog.Warn("could not reach Redis; deliveries wait in the database", "error", err)
				loop.Sleep(ctx, redisPause)
			}
		}
	}
}

func (q *Queue) publish(ctx context.Context, notification protocol.Notification) error {
	message, err := json.Marshal(notification)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	return q.redis.Publish(ctx, q.newsChannel, message).Err()
}

func (q *Queue) receiveNews(ctx context.Context, inbox *mailbox, resumed func()) {
	q.listen(ctx, q.newsChannel, func(message string) {
		var notification protocol.Notification
		if err := json.Unmarshal([]byte(message), &notification); err != nil {
			slog.Warn("could not read another process's notification", "error", err)
			return
		}
		inbox.put(notification)
	}, resumed)
}
