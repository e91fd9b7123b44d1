package store

import (
	"context"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// Notice is a dead letter or a switched-off endpoint that its tenant has yet to be told of.
type Notice struct {
	ID      webhook.ID
	Tenant  string
	Type    string
	Subject webhook.ID // the delivery's id or the endpoint's key
}

// noticeDeadLetters raises a notice for each ending that did make a dead letter, unless that was a notice itself.
func noticeDeadLetters(endings []ending) db.Statement {
	return db.Bulk(`INSERT INTO notices (id, tenant, type, subject)
		SELECT i.notice, d.tenant, '`+webhook.TypeDeadLetter+`', d.id FROM input i JOIN outstanding d ON d.id == i.id
		WHERE d.status || '' = 'dead_letter' AND d.finished_at = i.ended_at
			AND d.type NOT IN ('`+webhook.TypeDeadLetter+`', '`+webhook.TypeEndpointDisabled+`')`,
		append(endingColumns(endings), db.IDs("notice", endings, func(ending) webhook.ID { return webhook.NewID() }))...)
}

// Notices returns the oldest notices.
func (s *Jobs) Notices(ctx context.Context, limit int) (notices []Notice, err error) {
	err = s.db.Read(ctx, "list notices", db.Query("SELECT id, tenant, type, subject FROM notices ORDER BY id LIMIT $1", limit).Each(func(scan db.Scanner) error {
		var n Notice
		err := scan(&n.ID, &n.Tenant, &n.Type, &n.Subject)
		notices = append(notices, n)
		return err
	}))
	return notices, err
}

// PublishNotices stores the events made from notices, and removes the notices, in one commit.
func (s *Jobs) PublishNotices(ctx context.Context, notices []Notice, entries []*Entry, failures FilterErrors) (wakes []protocol.Wake, err error) {
	remove := db.Bulk("DELETE FROM notices WHERE id IN (SELECT id FROM input)", db.IDs("id", notices, func(n Notice) webhook.ID { return n.ID }))
	err = s.db.Write(ctx, "publish notices",
		append(insertDeliveries(deliveriesOf(entries), false, &wakes), insertEvents(eventsOf(entries)), failures.count(), remove)...)
	return wakes, err
}
