package service

import (
	"context"
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	// answerPatience is how long a repeat waits for the first call, which may be a poll of a minute.
	answerPatience = maxPollWait + 10*time.Second
	answerPause    = 50 * time.Millisecond
)

// Once is a call with an idempotency key.
type Once struct {
	Caller      Caller
	Tenant, Key string
	// Request tells it from another call that was given the same key: its path and its input.
	Request []byte
}

var (
	errKeyReused = webhook.Conflict("Idempotency-Key", "was used in the last 24 hours for another request, or with another API key; a new call needs a new one")
	errNoAnswer  = webhook.Conflict("Idempotency-Key", "the first call with this key took effect, but its answer was lost; look up what it did")
)

// DoOnce calls do, unless a call with the same key has taken effect. Then it returns that call's answer, and reports a repeat.
// A call that fails before it has changed anything leaves its key unspent.
func DoOnce[Answer any](ctx context.Context, s *Service, once Once, do func(context.Context) (Answer, error)) (answer Answer, repeat bool, err error) {
	// The caller is in the digest, because an answer may hold a secret that another key has no right to.
	call := store.KeyedCall{Tenant: once.Tenant, Key: once.Key, ID: webhook.NewID(), Digest: sha256.Sum256(append([]byte(once.Caller.author().KeyID+"\n"), once.Request...))}
	first, err := s.db.Config.KeyedCall(ctx, call.Tenant, call.Key)
	if err != nil {
		return answer, false, err
	}
	if first == nil {
		if answer, err = do(s.db.Config.Spending(ctx, call)); err == nil {
			err = s.saveAnswer(ctx, call, withoutEventData(answer))
		}
		if err == nil {
			return answer, false, nil
		}
		// A call that ran beside this one may be why it failed.
		if first, _ = s.db.Config.KeyedCall(ctx, call.Tenant, call.Key); first == nil || first.ID == call.ID {
			return answer, false, err
		}
	}
	var stored Answer
	encoded, err := s.awaitAnswer(ctx, call, first)
	if err == nil {
		err = json.Unmarshal(encoded, &stored, webhook.Verbatim)
	}
	if err == nil {
		err = s.restoreEventData(ctx, once.Tenant, &stored)
	}
	return stored, true, err
}

// saveAnswer fails only if the key is another call's. The answer is worth more to its caller now than to a repeat.
func (s *Service) saveAnswer(ctx context.Context, call store.KeyedCall, answer any) (err error) {
	if call.Answer, err = json.Marshal(answer, webhook.Verbatim); err == nil {
		err = s.db.Config.SaveAnswer(context.WithoutCancel(ctx), call)
	}
	if err != nil && !errors.Is(err, store.ErrKeyTaken) {
		slog.Warn("could not store a call's answer; a repeat of it will get a 409", "tenant", call.Tenant, "error", err)
		return nil
	}
	return err
}

func (s *Service) awaitAnswer(ctx context.Context, call store.KeyedCall, first *store.KeyedCall) (answer []byte, err error) {
	for err == nil {
		switch {
		case first == nil || first.Digest != call.Digest:
			return nil, errKeyReused
		case len(first.Answer) > 0:
			return first.Answer, nil
		case time.Since(first.ID.Time()) > answerPatience || !loop.Sleep(ctx, answerPause+time.Since(first.ID.Time())/20):
			return nil, errNoAnswer
		}
		first, err = s.db.Config.KeyedCall(ctx, call.Tenant, call.Key)
	}
	return nil, err
}

// withoutEventData takes out of an answer what an erasure would have to find. A repeat gets that from the log.
func withoutEventData(answer any) any {
	switch a := answer.(type) {
	case wire.Delivery:
		a.Payload, a.Labels, a.Result, a.Attempts = nil, nil, wire.Result{}, nil
		return a
	case wire.PollAnswer:
		a.Data = slices.Clone(a.Data)
		for i := range a.Data {
			a.Data[i].Body = ""
		}
		return a
	}
	return answer
}

func (s *Service) restoreEventData(ctx context.Context, tenant string, answer any) error {
	switch a := answer.(type) {
	case *wire.Delivery:
		now, err := s.Delivery(ctx, tenant, a.ID)
		if a.Payload, a.Labels, a.Attempts = now.Payload, now.Labels, now.Attempts[:min(a.Attempt, len(now.Attempts))]; len(a.Attempts) > 0 {
			a.Result = a.Attempts[len(a.Attempts)-1].Result
		}
		return err
	case *wire.PollAnswer:
		for i, polled := range a.Data {
			row, err := s.db.Log.Delivery(ctx, tenant, polled.DeliveryID)
			if err != nil {
				return err
			}
			if body, err := row.Body(); err == nil && !row.Event.IsRecalled() {
				a.Data[i].Body = string(body)
			}
		}
		a.Data = slices.DeleteFunc(a.Data, func(polled wire.Polled) bool { return polled.Body == "" })
	}
	return nil
}
