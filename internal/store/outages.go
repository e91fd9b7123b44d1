package store

import (
	"context"
	"encoding/json/v2"
	"fmt"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Troubled is a live endpoint that is failing, or is in an outage.
type Troubled struct {
	Key           webhook.ID
	Tenant        string
	TenantVersion webhook.ID
	Health        webhook.Health
	// Outage is the one that is open, or else the last.
	Outage webhook.Outage
}

// Troubled returns the endpoints whose outages may begin, change or end.
func (s *Jobs) Troubled(ctx context.Context) (troubled []Troubled, err error) {
	err = s.db.Read(ctx, "list the endpoints in trouble", db.Query(`SELECT `+healthColumns+`, h.outage, e.key, e.tenant, (SELECT version FROM tenants WHERE id = e.tenant)
		FROM endpoint_health h CROSS JOIN endpoints e WHERE (h.failing_since IS NOT NULL OR h.in_outage) AND e.key == h.endpoint_key AND e.sealed IS NOT NULL`).
		Each(func(scan db.Scanner) error {
			var t Troubled
			var outage []byte
			err := scanHealth(scan, &t.Health, &outage, &t.Key, &t.Tenant, &t.TenantVersion)
			_ = json.Unmarshal(outage, &t.Outage) // without one that can be read, the next failure begins a new outage
			troubled = append(troubled, t)
			return err
		}))
	return troubled, err
}

// LastError returns how the last attempt of an endpoint's newest failed delivery ended.
func (s *Jobs) LastError(ctx context.Context, endpoint webhook.ID) (last webhook.Attempt, err error) {
	newest := func(status wire.Status) db.Statement {
		return db.Query(`SELECT a.finished_at, a.status_code, a.location, a.error_code, a.error_message FROM attempts a WHERE a.delivery_id =
			(SELECT id FROM outstanding WHERE endpoint_key = $1 AND status = $2 AND status <> 'pending' ORDER BY endpoint_key DESC, status DESC, id DESC LIMIT 1)`,
			endpoint, string(status)).Each(func(scan db.Scanner) error {
			var a webhook.Attempt
			err := scan(&a.FinishedAt, &a.StatusCode, &a.Location, &a.ErrorCode, &a.ErrorMessage)
			if a.FinishedAt.After(last.FinishedAt) {
				last = a
			}
			return err
		})
	}
	err = s.db.Browse(ctx, "read an endpoint's last error", newest(wire.Retrying), newest(wire.DeadLetter), newest(wire.Cancelled))
	return last, err
}

// OutageChange is an outage's new state, with the notice and the job that follow from it, if any do.
type OutageChange struct {
	Endpoint webhook.ID
	Outage   webhook.Outage
	Notice   *Notice
	Job      *Job
}

// SaveOutages stores each change with what follows from it in one commit, so no restart loses or doubles a notice.
func (s *Jobs) SaveOutages(ctx context.Context, changes []OutageChange) error {
	var statements []db.Statement
	var notices []Notice
	for _, c := range changes {
		outage, err := json.Marshal(c.Outage)
		if err != nil {
			return fmt.Errorf("encode an outage: %w", err)
		}
		statements = append(statements, db.Query("UPDATE endpoint_health SET in_outage = $2, outage = $3 WHERE endpoint_key = $1", c.Endpoint, c.Outage.IsOpen(), outage))
		if c.Notice != nil {
			notices = append(notices, *c.Notice)
		}
		if c.Job != nil {
			job, err := insertJob(c.Job)
			if err != nil {
				return err
			}
			statements = append(statements, job)
		}
	}
	return s.db.Write(ctx, "save outages", append(statements, insertNotices(notices))...)
}
