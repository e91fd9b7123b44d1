package app

import (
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

// ReadDataFile returns the text of a file in a data folder. It is empty if there is no such file.
func ReadDataFile(dataDir, name string) (string, error) {
	content, err := os.ReadFile(filepath.Join(dataDir, name))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return strings.TrimSpace(string(content)), err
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
	key, err := ReadDataFile(s.DataDir, name)
	if err != nil {
		return "", fmt.Errorf("RECAPITO_DATA_DIR: %w", err)
	} else if key != "" {
		return key, nil
	}
	key = generate()
	// It must be on disk before anything is sealed with it.
	file, err := os.OpenFile(filepath.Join(s.DataDir, name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err == nil {
		_, err = file.WriteString(key + "\n")
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err != nil {
		return "", fmt.Errorf("RECAPITO_DATA_DIR: %w", err)
	}
	return key, nil
}
