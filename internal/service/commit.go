package service

import (
	"context"
	"errors"
	"time"

	"github.com/recapito-dev/recapito/internal/admission"
	"github.com/recapito-dev/recapito/internal/batch"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/telemetry"
	"github.com/recapito-dev/recapito/wire"
)

// A publication's cost is about the bytes that its commit writes.
const (
	rowCost          = 300
	leastCost        = 2 << 10
	largePublication = 512 << 10
	maxCommitCost    = 2 << 20

	// A commit has commitTimeout, and its publish is answered within answerTimeout. Each gets a second more for each costPerSecond.
	commitTimeout = 5 * time.Second
	answerTimeout = 9 * time.Second
	costPerSecond = 3 << 20

	gatePatience = 4 * time.Second

	// For repeaterKept after it has repeated a key, a tenant is expected to do so again.
	repeaterKept   = time.Second
	repeatersKnown = 1000
)

var (
	smallLimits = admission.Limits{Whole: 16 << 20, Share: 2 * maxCommitCost, Largest: largePublication, Queued: 16 << 20, Patience: gatePatience}
	largeLimits = admission.Limits{Whole: 3 * 6 << 20, Share: 6 << 20, Largest: 6 << 20, Queued: 48 << 20, Patience: gatePatience}
)

// committer admits publications of one size, and commits those that arrive together in one transaction.
type committer struct {
	gate  *admission.Gate
	group *batch.Group[costed]
}

type costed struct {
	*store.Publication
	cost int
}

func (s *Service) newCommitter(gate *admission.Gate, atOnce int) committer {
	return committer{gate, &batch.Group[costed]{Flush: s.flush, OneToBlame: store.IsRowFault, Flushers: atOnce, MaxWeight: maxCommitCost}}
}

// CheckRoomForBatch refuses a tenant whose large publications already fill its share. To find out what another
// batch costs takes parsing and matching it, and a burst of those would delay other tenants.
func (s *Service) CheckRoomForBatch(tenant string) error { return s.large.gate.Check(tenant) }

func extraTime(cost int) time.Duration { return time.Duration(cost/costPerSecond) * time.Second }

func (s *Service) committerFor(share string, cost int) committer {
	if cost > largePublication {
		return s.large
	}
	if repeatedAt, ok := s.repeaters.Peek(share); ok && time.Since(repeatedAt) < repeaterKept {
		return s.repeating
	}
	return s.small
}

// commit plans the deliveries only once they are admitted, since they take far more memory than the request did.
func (s *Service) commit(ctx context.Context, share string, p *store.Publication, matches []match) (Published, error) {
	cost := 0
	for _, m := range matches {
		cost += len(m.event.Data) + rowCost*store.Rows(m.event, len(m.endpoints))
	}
	committer := s.committerFor(share, cost)
	ctx, cancel := context.WithTimeout(ctx, answerTimeout+extraTime(cost))
	defer cancel()
	permit, err := committer.gate.Enter(ctx, share, int64(max(cost, leastCost)))
	if err != nil {
		return Published{}, err
	}
	defer permit.Leave()
	for _, m := range matches {
		p.Entries = append(p.Entries, m.entry())
	}
	if err := committer.group.Do(ctx, costed{p, cost}, cost); errors.Is(ctx.Err(), context.DeadlineExceeded) && err != nil {
		return Published{}, errUnconfirmed
	} else if err != nil {
		return Published{}, err
	}
	if p.Refused != nil {
		return Published{}, p.Refused
	}
	published := Published{Events: make([]wire.Accepted, len(p.Entries))}
	for i, entry := range p.Entries {
		if published.Events[i] = entry.Answer; entry.Repeat {
			published.Repeats++
		} else {
			telemetry.Accepted(len(entry.Deliveries))
		}
	}
	if published.Repeats > 0 {
		s.repeaters.Add(share, time.Now())
	}
	return published, nil
}

func (s *Service) flush(items []costed) error {
	group, cost := make([]*store.Publication, len(items)), 0
	for i, item := range items {
		group[i], cost = item.Publication, cost+item.cost
	}
	wakes, err := s.db.RunQueue.Publish(context.Background(), group, commitTimeout+extraTime(cost))
	if err == nil {
		s.notify(protocol.Notification{Wakes: wakes})
	}
	return err
}
