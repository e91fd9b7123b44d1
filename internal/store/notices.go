package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// Notice is something that a tenant has yet to be told of.
type Notice struct {
	ID      webhook.ID
	Tenant  string
	Type    string
	Subject webhook.ID // the delivery's id or the endpoint's key
	// Data is nil where it is read from the subject.
	Data []byte
}

// NoticeSettings are the operator's choices. In a process's settings, zero is unset.
type NoticeSettings struct {
	OperatorTenant string
	FailingAfter   time.Duration
}

// SaveNoticeSettings stores what an API process was given, for a leader that was given nothing.
func (s *Jobs) SaveNoticeSettings(ctx context.Context, given NoticeSettings) error {
	return s.db.Write(ctx, "store the notices' settings",
		db.Query("UPDATE deployment SET operator_tenant = $1, failing_after = $2", given.OperatorTenant, given.FailingAfter.Milliseconds()))
}

// NoticeSettings fills in what a process was not given.
func (s *Jobs) NoticeSettings(ctx context.Context, given NoticeSettings) (NoticeSettings, error) {
	var operator string
	var failingAfter int64
	err := s.db.Read(ctx, "read the notices' settings", db.Query("SELECT operator_tenant, failing_after FROM deployment").Into(&operator, &failingAfter))
	return NoticeSettings{
		OperatorTenant: cmp.Or(given.OperatorTenant, operator),
		FailingAfter:   cmp.Or(given.FailingAfter, time.Duration(failingAfter)*time.Millisecond, webhook.DefaultFailingAfter),
	}, err
}

func insertNotices(notices []Notice) db.Statement {
	return db.Bulk("INSERT INTO notices (id, tenant, type, subject, data) SELECT * FROM input",
		db.IDs("id", notices, func(Notice) webhook.ID { return webhook.NewID() }),
		db.Texts("tenant", notices, func(n Notice) string { return n.Tenant }),
		db.Texts("type", notices, func(n Notice) string { return n.Type }),
		db.IDs("subject", notices, func(n Notice) webhook.ID { return n.Subject }),
		db.Blobs("data", notices, func(n Notice) []byte { return n.Data }))
}

var noticeDeadLettersSQL = `INSERT INTO notices (id, tenant, type, subject)
	SELECT i.notice, d.tenant, '` + webhook.TypeDeadLetter + `', d.id FROM input i JOIN outstanding d ON d.id == i.id
	WHERE d.status || '' = 'dead_letter' AND d.finished_at = i.ended_at AND d.type NOT IN ` + quoted(webhook.NoticeTypes)

// noticeDeadLetters raises a notice for each ending that did make a dead letter, unless that was a notice itself.
func noticeDeadLetters(endings []ending) db.Statement {
	return db.Bulk(noticeDeadLettersSQL, append(endingColumns(endings), db.IDs("notice", endings, func(ending) webhook.ID { return webhook.NewID() }))...)
}

// Notices returns the oldest notices.
func (s *Jobs) Notices(ctx context.Context, limit int) (notices []Notice, err error) {
	err = s.db.Read(ctx, "list notices", db.Query("SELECT id, tenant, type, subject, data FROM notices ORDER BY id LIMIT $1", limit).Each(func(scan db.Scanner) error {
		var n Notice
		err := scan(&n.ID, &n.Tenant, &n.Type, &n.Subject, &n.Data)
		notices = append(notices, n)
		return err
	}))
	return notices, err
}

// PublishNotices stores the events made from notices, and removes the notices, in one commit. It returns ErrBusy
// if one of subjects, the events that they were made from, has been erased meanwhile.
func (s *Jobs) PublishNotices(ctx context.Context, notices []Notice, subjects []Item, entries []*Entry, failures FilterErrors) (wakes []protocol.Wake, err error) {
	err = s.db.Transact(ctx, "publish notices", func(run db.Runner) error {
		var erased []webhook.ID
		if len(subjects) > 0 {
			if err := run(ctx, db.Lock(db.HistoryLock), db.Collect(db.Bulk(
				"SELECT e.key FROM input i JOIN events e ON e.tenant = i.tenant AND e.key = i.key WHERE e.erased_at IS NOT NULL", itemColumns(subjects)...), &erased)); err != nil {
				return err
			}
		}
		if len(erased) > 0 {
			return ErrBusy
		}
		remove := db.Bulk("DELETE FROM notices WHERE id IN (SELECT id FROM input)", db.IDs("id", notices, func(n Notice) webhook.ID { return n.ID }))
		return run(ctx, slices.Concat(insertDeliveries(deliveriesOf(entries), false, &wakes), insertEvents(eventsOf(entries)), []db.Statement{failures.count(), remove})...)
	})
	return wakes, err
}
