package app

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/recapito-dev/recapito/internal/seal"
	"github.com/recapito-dev/recapito/internal/store"
)

// The files of the data folder.
const (
	AdminKeyFile = "admin.key"
	// URLFile tells the CLI where the server listens.
	URLFile           = "url"
	encryptionKeyFile = "encryption.key"
	databaseFile      = "recapito.db"
	lockFile          = "lock"
)

// open opens and migrates the database. Without sealed, it needs no key and must not be used for secrets.
func (s Storage) open(ctx context.Context, sealed bool) (db *store.Store, closeAll func(), err error) {
	unlock := func() {}
	if s.embedded() {
		if unlock, err = s.lock(); err != nil {
			return nil, nil, err
		}
	}
	if db, err = s.connect(ctx, sealed); err != nil {
		unlock()
		return nil, nil, err
	}
	return db, func() { db.Close(); unlock() }, nil
}

func (s Storage) connect(ctx context.Context, sealed bool) (db *store.Store, err error) {
	var sealer *seal.Sealer
	if sealed {
		if s.EncryptionKey == "" && s.embedded() {
			if s.EncryptionKey, err = s.keptKey(encryptionKeyFile, newEncryptionKey); err != nil {
				return nil, err
			}
		}
		if sealer, err = s.sealer(); err != nil {
			return nil, err
		}
	}
	if s.embedded() {
		return store.OpenSQLite(ctx, filepath.Join(s.DataDir, databaseFile), sealer)
	}
	return store.OpenPostgres(ctx, s.DatabaseURL, s.DatabaseSchema, sealer)
}

var errInUse = errors.New("another recapito is using")

// lock keeps a second process out of the data folder: with a queue of its own, it would send everything twice.
func (s Storage) lock() (unlock func(), err error) {
	if err := os.MkdirAll(s.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("RECAPITO_DATA_DIR: %w", err)
	}
	lock := flock.New(filepath.Join(s.DataDir, lockFile))
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("RECAPITO_DATA_DIR: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("RECAPITO_DATA_DIR: %w %s; stop it, or use PostgreSQL and Redis to run several", errInUse, s.DataDir)
	}
	return func() { _ = lock.Unlock() }, nil
}

func newEncryptionKey() string {
	var key seal.Key
	rand.Read(key[:])
	return base64.StdEncoding.EncodeToString(key[:])
}

func newAdminKey() string { return "mc_admin_" + rand.Text() + rand.Text()[:14] }

// keptKey reads a key from the data folder, generating it the first time.
func (s Storage) keptKey(name string, generate func() string) (string, error) {
	path := filepath.Join(s.DataDir, name)
	kept, err := os.ReadFile(path)
	if key := strings.TrimSpace(string(kept)); key != "" {
		return key, nil
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("RECAPITO_DATA_DIR: %w", err)
	}
	key := generate()
	// It must be on disk before anything is sealed with it.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err == nil {
		_, err = file.WriteString(key + "\n")
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err != nil {
		return "", fmt.Errorf("RECAPITO_DATA_DIR: %w", err)
	}
	return key, nil
}

// Migrate brings the database up to date.
func Migrate(ctx context.Context, s Storage) error {
	if err := s.settle(); err != nil {
		return err
	}
	_, closeAll, err := s.open(ctx, false)
	if err == nil {
		closeAll()
	}
	return err
}

// Reseal encrypts every stored secret with the current key, and returns how many needed it.
func Reseal(ctx context.Context, s Storage) (int, error) {
	if err := s.settle(); err != nil {
		return 0, err
	}
	db, closeAll, err := s.open(ctx, true)
	if err != nil {
		return 0, err
	}
	defer closeAll()
	return db.Config.Reseal(ctx)
}
