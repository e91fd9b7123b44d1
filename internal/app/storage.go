package app

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/recapito-dev/recapito/internal/seal"
	"github.com/recapito-dev/recapito/internal/store"
)

// Storage says where the data is, and what opens it.
type Storage struct {
	DatabaseURL       string   `env:"RECAPITO_DATABASE_URL" placeholder:"URL" help:"postgres://…; by default SQLite in the data folder."`
	DatabaseURLFile   string   `env:"RECAPITO_DATABASE_URL_FILE" placeholder:"PATH" help:"Read that URL from a file."`
	DatabaseSchema    string   `env:"RECAPITO_DATABASE_SCHEMA" placeholder:"NAME" help:"The PostgreSQL schema; by default recapito, or where the tables already are."`
	DataDir           string   `env:"RECAPITO_DATA_DIR" default:"./recapito-data" help:"Holds the SQLite database and the generated keys."`
	EncryptionKey     string   `env:"RECAPITO_ENCRYPTION_KEY" placeholder:"KEY" help:"Base64 of 32 bytes; seals stored secrets. Generated with SQLite."`
	EncryptionKeyFile string   `env:"RECAPITO_ENCRYPTION_KEY_FILE" placeholder:"PATH" help:"Read that key from a file."`
	DecryptionKeys    []string `env:"RECAPITO_DECRYPTION_KEYS" placeholder:"KEY" help:"Other keys that may open stored secrets, during a rotation."`
}

func (s Storage) embedded() bool { return s.DatabaseURL == "" }

// schemaName is what needs no quotes in SQL, so that it means the same wherever an operator types it.
var schemaName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,62}$`)

// settle reads the settings that are in files, and checks them.
func (s *Storage) settle() error {
	s.DatabaseURL, s.DatabaseSchema = strings.TrimSpace(s.DatabaseURL), strings.TrimSpace(s.DatabaseSchema)
	err := errors.Join(ReadSettingFile("RECAPITO_DATABASE_URL", s.DatabaseURLFile, &s.DatabaseURL),
		ReadSettingFile("RECAPITO_ENCRYPTION_KEY", s.EncryptionKeyFile, &s.EncryptionKey))
	switch {
	case err != nil:
		return err
	case !s.embedded() && !strings.HasPrefix(s.DatabaseURL, "postgres://") && !strings.HasPrefix(s.DatabaseURL, "postgresql://"):
		return errors.New("RECAPITO_DATABASE_URL: must start with postgres://; leave it unset for SQLite")
	case s.DatabaseSchema != "" && s.embedded():
		return errors.New("RECAPITO_DATABASE_SCHEMA: is for PostgreSQL; set RECAPITO_DATABASE_URL too, or leave it unset for SQLite")
	case s.DatabaseSchema != "" && (!schemaName.MatchString(s.DatabaseSchema) || strings.HasPrefix(s.DatabaseSchema, "pg_")):
		return fmt.Errorf("RECAPITO_DATABASE_SCHEMA: is %q; use up to 63 lower-case letters, digits and _, not starting with a digit or pg_", s.DatabaseSchema)
	}
	return nil
}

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

func (s Storage) sealer() (*seal.Sealer, error) {
	current, err := parseKey("RECAPITO_ENCRYPTION_KEY", s.EncryptionKey)
	others := make([]seal.Key, len(s.DecryptionKeys))
	for i, text := range s.DecryptionKeys {
		var otherErr error
		others[i], otherErr = parseKey("RECAPITO_DECRYPTION_KEYS", text)
		err = cmp.Or(err, otherErr)
	}
	if err != nil {
		return nil, err
	}
	return seal.New(current, others...)
}

func parseKey(variable, text string) (key seal.Key, err error) {
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	if err != nil || len(decoded) != len(key) {
		return key, fmt.Errorf("%s: must be the base64 of 32 bytes; make one with: openssl rand -base64 32", variable)
	}
	return seal.Key(decoded), nil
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
