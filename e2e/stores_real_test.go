//go:build real

package e2e

import (
	"encoding/hex"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
)

const storeName = "postgres"

var postgres *stack.Postgres

func prepareStores(s *stack.Stack) (err error) {
	for program, debianPackage := range map[string]string{
		"postgres": "postgresql", "redis-server": "redis-server", "chromium": "chromium", "node": "nodejs", "python3": "python3", "pgbouncer": "pgbouncer",
		"tinyproxy": "tinyproxy-bin", "microsocks": "microsocks",
	} {
		_, missing := stack.Find(program, debianPackage)
		err = errors.Join(err, missing)
	}
	if err == nil {
		postgres, err = s.Postgres()
	}
	return err
}

// newStores uses a Redis Cluster if REDIS_CLUSTER is set.
func newStores(d *deployment) error {
	database, err := postgres.NewDatabase()
	if err != nil {
		return err
	}
	if d.stores = (stack.Settings{"DATABASE_URL": database}); os.Getenv("REDIS_CLUSTER") != "" {
		d.stores["REDIS_URL"], err = d.stack.RedisCluster()
	} else if d.Redis, err = d.stack.Redis(); err == nil {
		d.stores["REDIS_URL"] = d.Redis.URL()
	}
	return err
}

// addWorkers makes three in all, so that every limit is tested across processes.
func addWorkers(d *deployment) error {
	_, first := d.stack.Recapito(binary, "worker", d.stores)
	_, second := d.stack.Recapito(binary, "worker", d.stores)
	return errors.Join(first, second)
}

var byteaLiteral = regexp.MustCompile(`\\x([0-9a-f]+)`)

// dump returns all that PostgreSQL holds, with bytea decoded, and every write that Redis has had.
func (d *deployment) dump(t *testing.T) string {
	t.Helper()
	all := byteaLiteral.ReplaceAllFunc(d.backUp(t), func(literal []byte) []byte {
		decoded, _ := hex.DecodeString(string(literal[2:]))
		return decoded
	})
	files, err := filepath.Glob(filepath.Join(d.stack.Dir, "redis-*", "appendonlydir", "*"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		all = append(all, content...)
	}
	return string(all)
}

func (d *deployment) backUp(t *testing.T) []byte {
	return must(exec.Command(must(stack.Find("pg_dump", "postgresql"))(t), "--no-owner", "--inserts", d.stores["DATABASE_URL"]).Output())(t)
}

var psqlCommand = regexp.MustCompile(`(?m)^\\.*$`)

func (d *deployment) restore(t *testing.T, backup []byte) {
	require.NoError(t, stack.Exec(t.Context(), d.stores["DATABASE_URL"], string(psqlCommand.ReplaceAll(backup, nil))))
}

func (d *deployment) database() (driver, source string) {
	return "pgx", d.stores["DATABASE_URL"] + "&search_path=recapito,public"
}

// split is a deployment of one API process and some workers, on servers of its own that a test may break.
type split struct {
	*deployment
	postgres *stack.Postgres
	workers  []*stack.Server
	// links are the proxies of each worker and then of the API, and pooler is the PgBouncer, where a test asks for them.
	links  []link
	pooler *stack.Pooler
}

// deploySplit starts the workers first, so that one of them leads.
func deploySplit(t *testing.T, workers int, settings stack.Settings, newRedis ...func(*stack.Stack) (*stack.Redis, string, error)) *split {
	t.Helper()
	d := newSplit(t, newRedis...)
	d.start(t, workers, settings)
	return d
}

func newSplit(t *testing.T, newRedis ...func(*stack.Stack) (*stack.Redis, string, error)) *split {
	t.Helper()
	s := newStack(t)
	d := &split{deployment: &deployment{stack: s, stores: stack.Settings{}}, postgres: must(s.Postgres())(t)}
	d.stores["DATABASE_URL"] = must(d.postgres.NewDatabase())(t)
	if len(newRedis) > 0 {
		var err error
		d.Redis, d.stores["REDIS_URL"], err = newRedis[0](s)
		require.NoError(t, err)
	} else {
		d.Redis = must(s.Redis())(t)
		d.stores["REDIS_URL"] = d.Redis.URL()
	}
	return d
}

func (d *split) start(t *testing.T, workers int, settings stack.Settings) {
	t.Helper()
	for range workers {
		d.workers = append(d.workers, must(d.stack.Recapito(binary, "worker", d.stores.With(settings)))(t))
		d.awaitLeader(t)
	}
	d.Server = must(d.stack.Recapito(binary, "api", d.stores.With(settings)))(t)
}

type link struct{ postgres, redis *stack.Proxy }

// deployProxied is deploySplit with each process reaching each store through a proxy of its own.
func deployProxied(t *testing.T, workers int) *split {
	t.Helper()
	d := newSplit(t)
	start := func(role string) *stack.Server {
		l := link{must(d.stack.Proxy(d.postgres.Address))(t), must(d.stack.Proxy(d.Redis.Address))(t)}
		d.links = append(d.links, l)
		return must(d.stack.Recapito(binary, role, stack.Settings{"DATABASE_URL": d.databaseAt(l.postgres.Address), "REDIS_URL": "redis://" + l.redis.Address}))(t)
	}
	for range workers {
		d.workers = append(d.workers, start("worker"))
		d.awaitLeader(t)
	}
	d.Server = start("api")
	return d
}

// deployPooled is deploySplit behind PgBouncer.
func deployPooled(t *testing.T, workers int) *split {
	t.Helper()
	d := newSplit(t)
	d.pooler = must(d.postgres.Pooler())(t)
	d.start(t, workers, stack.Settings{"DATABASE_URL": d.databaseAt(d.pooler.Address) + "&default_query_exec_mode=cache_describe"})
	return d
}

func (d *split) databaseAt(address string) string {
	return strings.Replace(d.stores["DATABASE_URL"], d.postgres.Address, address, 1)
}

// awaitLeader lets a test count on the first worker leading.
func (d *split) awaitLeader(t *testing.T) {
	t.Helper()
	d.awaitLog(t, "this process now leads")
}
