package coordinator

import (
	"cmp"
	"context"
	"log/slog"
	"sync"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
)

const mailboxEntries = 100_000

// mailbox merges notifications until they are taken. It never blocks, and drops what does not fit.
type mailbox struct {
	mu           sync.Mutex
	notification protocol.Notification
	arrived      loop.Signal
}

func newMailbox() *mailbox { return &mailbox{arrived: loop.NewSignal()} }

func (m *mailbox) put(notification protocol.Notification) {
	m.mu.Lock()
	if m.notification.Size() < mailboxEntries {
		m.notification.Add(notification)
	}
	m.mu.Unlock()
	m.arrived.Raise()
}

func (m *mailbox) size() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.notification.Size()
}

func (m *mailbox) take() (notification protocol.Notification) {
	m.mu.Lock()
	defer m.mu.Unlock()
	notification, m.notification = m.notification, protocol.Notification{}
	return notification
}

// Notify tells the leader of a change that has been committed. It never waits.
func (c *Coordinator) Notify(notification protocol.Notification) {
	if !notification.IsEmpty() {
		cmp.Or(c.inbox.Load(), c.outbox).put(notification)
	}
}

// SendNotifications publishes what is meant for another process's leader, until ctx ends and once more then.
func (c *Coordinator) SendNotifications(ctx context.Context) {
	for last := false; !last; {
		select {
		case <-c.outbox.arrived:
		case <-ctx.Done():
			last = true
		}
		if notification := c.outbox.take(); !notification.IsEmpty() {
			if err := c.queue.Publish(context.WithoutCancel(ctx), notification); err != nil {
				slog.Warn("could not notify the leader; it will find the changes in the database", "error", err)
				// The sweep finds a lost wake at once. A lost completion holds its slot until its whole task has ended.
				c.outbox.put(protocol.Notification{Completions: notification.Completions})
				loop.Sleep(ctx, campaignPause)
			}
		}
	}
}
