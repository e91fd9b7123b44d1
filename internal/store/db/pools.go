package db

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

var poolSizes = [poolCount]int32{workPool: 6, listPool: 3, controlPool: 3}

const (
	pingTimeout = time.Second
	// closePatience bounds the wait for connections that may have gone silent.
	closePatience = time.Second
)

// pools holds a process's connections to PostgreSQL. When one goes silent, or leads to a standby, most likely
// all have. Finding that out for each would cost a timeout apiece, so all are replaced at once.
type pools struct {
	config  *pgxpool.Config
	current atomic.Pointer[poolSet]
}

type poolSet [poolCount]*pgxpool.Pool

func newPools(config *pgxpool.Config) (*pools, error) {
	config.MaxConnIdleTime, config.PingTimeout = time.Minute, pingTimeout
	p := &pools{config: config}
	set, err := p.newSet()
	p.current.Store(set)
	return p, err
}

// newSet connects only when a connection is first wanted.
func (p *pools) newSet() (set *poolSet, err error) {
	set = new(poolSet)
	for i, size := range poolSizes {
		config := p.config.Copy()
		config.MaxConns = size
		if set[i], err = pgxpool.NewWithConfig(context.Background(), config); err != nil {
			return nil, err
		}
	}
	return set, nil
}

// use gives work a connection and a deadline, and rolls back what it leaves open.
func (p *pools) use(ctx context.Context, o options, work func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	set, lost := p.current.Load(), false
	err := set[o.pool].AcquireFunc(ctx, func(pooled *pgxpool.Conn) error {
		conn := pooled.Conn()
		err := work(ctx, conn)
		if lost = conn.IsClosed() && ctx.Err() == nil; !conn.IsClosed() && conn.PgConn().TxStatus() != 'I' {
			_, _ = conn.Exec(ctx, "ROLLBACK") // if it fails, the pool closes the connection
		}
		return err
	})
	const readOnly = "25006"
	if err != nil && (lost || errors.Is(ctx.Err(), context.DeadlineExceeded) || hasCode(err, readOnly)) {
		p.replace(set, err)
	}
	return err
}

func (p *pools) replace(failed *poolSet, cause error) {
	if p.current.Load() != failed {
		return
	}
	fresh, err := p.newSet()
	if err != nil {
		return // the same settings made the first set
	}
	if p.current.CompareAndSwap(failed, fresh) {
		slog.Warn("a connection to the database failed; opening new ones", "error", cause)
		// A call that has just picked the old set must still get its connection.
		time.AfterFunc(closePatience, failed.close)
	} else {
		fresh.close()
	}
}

// close lets calls that are under way finish.
func (s *poolSet) close() {
	var closing sync.WaitGroup
	for _, pool := range s {
		closing.Go(pool.Close)
	}
	closing.Wait()
}

func (p *pools) close() {
	closed := make(chan struct{})
	go func() {
		p.current.Load().close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(closePatience):
	}
}
