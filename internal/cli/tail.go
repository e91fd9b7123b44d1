package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/wire"
)

const (
	// lateCommits is how far back each poll looks, since a delivery is dated a little before it is committed.
	lateCommits = 5 * time.Second
	// maxFollowed bounds the older, unfinished deliveries that each poll reads again.
	maxFollowed = 50
	// maxPolled bounds one poll; a terminal cannot keep up with more.
	maxPolled = 5000
)

type tailDeliveries struct{ logFilter }

// tail prints a delivery when it first appears, and again whenever it has moved on.
type tail struct {
	session *Session
	query   wire.DeliveryQuery
	printed map[string]progress
}

type progress struct {
	status    wire.Status
	attempts  int
	createdAt time.Time
}

func (c *tailDeliveries) Run(s *Session) error {
	t := &tail{session: s, query: c.query(), printed: map[string]progress{}}
	if t.query.Since.IsZero() {
		t.query.Since = wire.Time(time.Now().Add(-lateCommits))
	}
	for {
		if err := t.poll(); err != nil && s.ctx.Err() == nil {
			return err
		}
		if !loop.Sleep(s.ctx, pollPause) {
			return nil
		}
	}
}

func (t *tail) poll() error {
	started := time.Now()
	var recent []wire.Delivery
	for d, err := range t.session.api.Deliveries(t.session.ctx, t.query) {
		if err != nil {
			return err
		}
		if recent = append(recent, d); len(recent) == maxPolled {
			fmt.Fprintln(os.Stderr, "More deliveries than can be shown; some are left out. Add a filter.")
			break
		}
	}
	followed := 0
	for id, seen := range t.printed {
		switch {
		case !seen.createdAt.Before(t.query.Since.Std()):
		case !seen.status.Unfinished() || followed == maxFollowed:
			delete(t.printed, id)
		default:
			followed++
			if d, err := t.session.api.Delivery(t.session.ctx, id); err == nil {
				recent = append(recent, d)
			}
		}
	}
	// A filter on how it ended matches a delivery long after its creation, so then the start stays put.
	byOutcome := t.query.Status != "" || t.query.ErrorCode != "" || t.query.Unresolved
	if next := started.Add(-lateCommits); !byOutcome && next.After(t.query.Since.Std()) {
		t.query.Since = wire.Time(next)
	}
	for _, d := range slices.Backward(recent) {
		if err := t.print(d); err != nil {
			return err
		}
	}
	return nil
}

func (t *tail) print(d wire.Delivery) error {
	if seen, ok := t.printed[d.ID]; ok && seen.status == d.Status && seen.attempts == d.Attempt {
		return nil
	}
	t.printed[d.ID] = progress{d.Status, d.Attempt, d.CreatedAt.Std()}
	return show(t.session, d, nil, func(d wire.Delivery) [][]string { return [][]string{{strings.Join(deliveryCells(d), "  ")}} })
}
