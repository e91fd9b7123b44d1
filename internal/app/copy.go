package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/recapito-dev/recapito/internal/store"
)

// Copied says what a copy did, and what its deployment needs.
type Copied struct {
	// Before says that the target already had this source, and was left as it is.
	Before bool
	// EncryptionKeyFile and AdminKeyFile are the source's, if the new deployment needs them.
	EncryptionKeyFile, AdminKeyFile string
}

// Copy copies the stopped embedded deployment of a data folder into the empty PostgreSQL of target.
func Copy(ctx context.Context, dataDir string, target Storage, progress func(done, total int)) (copied Copied, err error) {
	if err := target.settle(); err != nil {
		return copied, err
	}
	if target.embedded() {
		return copied, errors.New("RECAPITO_DATABASE_URL: is required; it names the PostgreSQL to copy into")
	}
	if _, err := os.Stat(filepath.Join(dataDir, databaseFile)); err != nil {
		return copied, fmt.Errorf("--from: must be the data folder of recapito serve: %w", err)
	}
	kept := func(name string) (path, key string) {
		if key, _ = ReadDataFile(dataDir, name); key != "" { // a key that was given as a setting has no file
			path, _ = filepath.Abs(filepath.Join(dataDir, name))
		}
		return path, key
	}
	copied.AdminKeyFile, _ = kept(AdminKeyFile)
	source := Storage{DataDir: dataDir, EncryptionKey: target.EncryptionKey, DecryptionKeys: target.DecryptionKeys}
	switch path, key := kept(encryptionKeyFile); {
	case key == "" && target.EncryptionKey == "":
		return copied, errors.New("RECAPITO_ENCRYPTION_KEY: is required, since the data folder has no key; give the one that it was served with")
	case target.EncryptionKey == "":
		source.EncryptionKey, target.EncryptionKey, copied.EncryptionKeyFile = key, key, path
	case key != "":
		source.DecryptionKeys = append(source.DecryptionKeys, key)
	}
	sealer, err := target.sealer()
	if err != nil {
		return copied, err
	}

	from, closeSource, err := source.open(ctx, true)
	if errors.Is(err, errInUse) {
		return copied, fmt.Errorf("--from: a recapito is running on %s; stop it first, or the copy would miss what it accepts", dataDir)
	} else if err != nil {
		return copied, err
	}
	defer closeSource()
	to, closeTarget, err := target.open(ctx, false)
	if err != nil {
		return copied, err
	}
	defer closeTarget()
	err = from.CopyTo(ctx, to, sealer, progress)
	if copied.Before = errors.Is(err, store.ErrCopiedBefore); copied.Before {
		return copied, nil
	}
	return copied, err
}
