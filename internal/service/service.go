// Package service is what the API and the console both call: publish, edit, look up, retry and replay.
package service

import (
	"crypto/sha256"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/recapito-dev/recapito/internal/batch"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// Settings are the operator's choices.
type Settings struct {
	AdminKey  string
	PublicURL string // without a slash at its end
	CheckURL  webhook.URLCheck
	Retention store.Retention
}

// Service carries out callers' requests. A tenant given to its methods has been checked by Caller.Tenant.
type Service struct {
	db       *store.Store
	notify   func(protocol.Notification)
	settings Settings

	adminHash [sha256.Size]byte
	keys      *lru.Cache[[sha256.Size]byte, cachedKey]

	// Large publications commit apart, so that small ones never wait for them.
	small, large batch.Group[*store.Publication]
}

// New returns a Service that tells notify of each change that the leader should know.
func New(db *store.Store, notify func(protocol.Notification), settings Settings) *Service {
	s := &Service{db: db, notify: notify, settings: settings, adminHash: webhook.HashKey(settings.AdminKey)}
	s.keys, _ = lru.New[[sha256.Size]byte, cachedKey](cachedKeys) // fails only for a size below 1
	s.small = batch.Group[*store.Publication]{Flush: s.commit, OneToBlame: store.IsRowFault, Flushers: 1, MaxWeight: maxCommitBytes}
	s.large = batch.Group[*store.Publication]{Flush: s.commit, OneToBlame: store.IsRowFault, Flushers: 2, MaxWeight: maxCommitBytes}
	return s
}
