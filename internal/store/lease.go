package store

import (
	"context"
	"errors"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// emptyClaimsKept is longer than asynq takes to run a task again whose acknowledgement it lost.
const emptyClaimsKept = 5 * time.Minute

var errLeaseLost = errors.New("another process has taken the lease")

func leaseFence(leader webhook.ID) db.Fence {
	return func(ctx context.Context, run db.Runner) error {
		var current webhook.ID
		if err := run(ctx, db.Query("SELECT leader FROM deployment").Into(&current)); err != nil || current == leader {
			return err
		}
		return errLeaseLost
	}
}

// AcquireLease reports whether leader now has the lease, which it can get only once the last one has expired.
func (s *RunQueue) AcquireLease(ctx context.Context, leader webhook.ID, length time.Duration) (bool, error) {
	var won webhook.ID
	err := s.db.ForControl().Write(ctx, "ask for the lease",
		db.Query("UPDATE deployment SET leader = $1, lease_expires_at = "+s.db.Now()+" + $2 WHERE lease_expires_at < "+s.db.Now()+" RETURNING leader",
			leader, length.Microseconds()).Into(&won))
	return err == nil && won == leader, err
}

// RenewLease also notes whether released work is moving, and reads what the leader must watch. It fails if the lease is lost.
func (s *RunQueue) RenewLease(ctx context.Context, leader webhook.ID, length time.Duration, moving bool) (status protocol.Status, err error) {
	var holder webhook.ID
	now := s.db.Now()
	err = s.db.ForControl().WithoutSync().Write(ctx, "renew the lease",
		db.Query("UPDATE deployment SET lease_expires_at = "+now+" + $2, progress_at = CASE WHEN $3 THEN "+now+" ELSE progress_at END "+
			"WHERE leader = $1 RETURNING leader, paused", leader, length.Microseconds(), moving).Into(&holder, &status.Paused),
		db.Query("DELETE FROM claims WHERE length(attempts) = 0 AND claimed_at < "+now+" - $1", emptyClaimsKept.Microseconds()),
		db.ThenRead,
		db.Query("SELECT id, concurrency, ("+now+" - heartbeat_at) * 1000 FROM workers").Each(func(scan db.Scanner) error {
			var w protocol.Worker
			err := scan(&w.ID, &w.Concurrency, (*int64)(&w.SilentFor))
			status.Workers = append(status.Workers, w)
			return err
		}),
		db.Query("SELECT task, worker, ("+now+" - claimed_at) * 1000 FROM claims WHERE length(attempts) > 0").Each(func(scan db.Scanner) error {
			var c protocol.Claim
			err := scan(&c.Task, &c.Worker, (*int64)(&c.Age))
			status.Claims = append(status.Claims, c)
			return err
		}))
	if err == nil && holder != leader {
		err = errLeaseLost
	}
	return status, err
}

// Resign lets another process lead at once.
func (s *RunQueue) Resign(ctx context.Context, leader webhook.ID) error {
	return s.db.ForControl().Write(ctx, "give up the lease", db.Query("UPDATE deployment SET leader = NULL, lease_expires_at = 0 WHERE leader = $1", leader))
}

// StartTerm voids every task that no worker has claimed, drops the claims of dead workers, and returns the attempts that stay claimed.
//
// A claim is committed before its worker reads the term, and the term is committed before the claims are read here.
// So either the worker sees the new term and gives up, or its claim is returned. Neither waits for a lock.
func (s *RunQueue) StartTerm(ctx context.Context, leader webhook.ID, dead []webhook.ID) (term int64, claimed []protocol.InFlight, err error) {
	control := s.db.ForControl()
	err = control.Transact(ctx, "start a term", func(run db.Runner) error {
		if err := run(ctx, db.Query("UPDATE deployment SET term = term + 1 WHERE leader = $1 RETURNING term", leader).Into(&term)); err != nil {
			return err
		} else if term == 0 {
			return errLeaseLost
		}
		return s.removeWorkers(ctx, run, dead)
	})
	if err != nil {
		return 0, nil, err
	}
	claimed, err = s.claimedAttempts(ctx, control)
	return term, claimed, err
}

// SetPaused holds every attempt, or lets them go again.
func (s *RunQueue) SetPaused(ctx context.Context, paused bool) error {
	return s.db.Write(ctx, "store the pause", db.Query("UPDATE deployment SET paused = $1, progress_at = CASE WHEN paused AND NOT $1 THEN "+s.db.Now()+" ELSE progress_at END", paused))
}

// Progress reads what tells whether delivery has stalled. Workers count if they were heard of within alive.
func (s *RunQueue) Progress(ctx context.Context, alive time.Duration) (p protocol.Progress, err error) {
	now := s.db.Now()
	err = s.db.ForControl().Read(ctx, "check that delivery is moving",
		db.Query("SELECT ("+now+" - progress_at) * 1000, lease_expires_at > "+now+", paused, (SELECT count(*) FROM workers WHERE heartbeat_at > "+now+" - $1) FROM deployment",
			alive.Microseconds()).Into((*int64)(&p.StillFor), &p.HasLeader, &p.Paused, &p.Workers))
	return p, err
}

// EndSilentWriters ends the database sessions that were cut off in the middle of a write. It takes two calls to be sure of one.
func (s *RunQueue) EndSilentWriters(ctx context.Context) (ended int, err error) {
	s.silentMu.Lock()
	defer s.silentMu.Unlock()
	s.silent, ended, err = s.db.ForControl().EndSilentWriters(ctx, s.silent)
	return ended, err
}
