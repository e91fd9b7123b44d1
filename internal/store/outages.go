package store

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"time"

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

// Troubled returns the next limit endpoints after the given one whose outages may begin, change or end.
func (s *Jobs) Troubled(ctx context.Context, after webhook.ID, limit int) (troubled []Troubled, err error) {
	err = s.db.Read(ctx, "list the endpoints in trouble", db.Query(`SELECT `+healthColumns+`, h.outage, e.key, e.tenant, (SELECT version FROM tenants WHERE id = e.tenant)
		FROM endpoint_health h CROSS JOIN endpoints e WHERE (h.failing_since IS NOT NULL OR h.in_outage) AND e.key == h.endpoint_key AND e.sealed IS NOT NULL
		AND h.endpoint_key > $1 ORDER BY h.endpoint_key LIMIT $2`, orFirst(after), limit).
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

// OutageFacts is what a notice says of an endpoint's deliveries.
type OutageFacts struct {
	// LastError is how the last attempt of its newest failed delivery ended.
	LastError            webhook.Attempt
	Waiting, DeadLetters int
}

// OutageFacts returns an entry for each endpoint.
func (s *Jobs) OutageFacts(ctx context.Context, endpoints []webhook.ID) (map[webhook.ID]*OutageFacts, error) {
	facts, keys := map[webhook.ID]*OutageFacts{}, db.IDs("key", endpoints, itself)
	for _, key := range endpoints {
		facts[key] = new(OutageFacts)
	}
	// This spells isUnresolved so that it fits no index but the one by endpoint. The others hold every endpoint's dead letters.
	counts := db.Bulk(`SELECT i.key, (SELECT count(*) FROM outstanding d WHERE d.endpoint_key = i.key AND d.due_at IS NOT NULL),
		(SELECT count(*) FROM outstanding d WHERE d.endpoint_key = i.key AND d.status = 'dead_letter' AND d.status <> 'pending' AND coalesce(d.resolution, '') = '')
		FROM input i`, keys).Each(func(scan db.Scanner) error {
		var key webhook.ID
		var counted OutageFacts
		if err := scan(&key, &counted.Waiting, &counted.DeadLetters); err != nil {
			return err
		}
		facts[key].Waiting, facts[key].DeadLetters = counted.Waiting, counted.DeadLetters
		return nil
	})
	newest := func(status wire.Status) db.Statement {
		return db.Bulk(`SELECT i.key, a.finished_at, a.status_code, a.location, a.error_code, a.error_message FROM input i CROSS JOIN attempts a WHERE a.delivery_id =
			(SELECT id FROM outstanding WHERE endpoint_key == i.key AND status = '`+string(status)+`' AND status <> 'pending' ORDER BY endpoint_key DESC, status DESC, id DESC LIMIT 1)`,
			keys).Each(func(scan db.Scanner) error {
			var key webhook.ID
			var a webhook.Attempt
			err := scan(&key, &a.FinishedAt, &a.StatusCode, &a.Location, &a.ErrorCode, &a.ErrorMessage)
			if err == nil && a.FinishedAt.After(facts[key].LastError.FinishedAt) {
				facts[key].LastError = a
			}
			return err
		})
	}
	return facts, s.db.WithTimeout(time.Minute).Read(ctx, "describe endpoints' outages", counts, newest(wire.Retrying), newest(wire.DeadLetter), newest(wire.Cancelled))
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
	var jobs []db.Statement
	var notices []Notice
	encoded := map[webhook.ID][]byte{}
	for _, c := range changes {
		var err error
		if encoded[c.Endpoint], err = json.Marshal(c.Outage); err != nil {
			return fmt.Errorf("encode an outage: %w", err)
		}
		if c.Notice != nil {
			notices = append(notices, *c.Notice)
		}
		if c.Job != nil {
			job, err := insertJob(c.Job)
			if err != nil {
				return err
			}
			jobs = append(jobs, job)
		}
	}
	return s.db.Write(ctx, "save outages", append(jobs, insertNotices(notices),
		db.Bulk("UPDATE endpoint_health SET in_outage = i.in_outage, outage = i.outage FROM input i WHERE endpoint_health.endpoint_key == i.key",
			db.IDs("key", changes, func(c OutageChange) webhook.ID { return c.Endpoint }),
			db.Flags("in_outage", changes, func(c OutageChange) bool { return c.Outage.IsOpen() }),
			db.Blobs("outage", changes, func(c OutageChange) []byte { return encoded[c.Endpoint] })))...)
}
