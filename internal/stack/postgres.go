package stack

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// Postgres is a PostgreSQL server with its default durability.
type Postgres struct {
	*Process
	Address   string
	stack     *Stack
	dir       string
	owner     *syscall.Credential
	databases atomic.Int64
}

// Postgres starts a new server.
func (s *Stack) Postgres() (*Postgres, error) {
	dir, err := os.MkdirTemp(s.Dir, "postgres-")
	if err != nil {
		return nil, err
	}
	pg := &Postgres{stack: s, dir: dir, Address: FreeAddress()}
	initdb, err := pg.command("initdb", "-D", dir, "-A", "trust", "-U", "postgres", "-E", "UTF8", "--no-sync")
	if err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		if err := pg.disown(); err != nil {
			return nil, err
		}
		initdb.SysProcAttr.Credential = pg.owner
	}
	if output, err := initdb.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, output)
	}
	return pg, pg.Start()
}

func (pg *Postgres) disown() error {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	pg.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return os.Chown(pg.dir, uid, gid)
}

func (pg *Postgres) command(program string, args ...string) (*exec.Cmd, error) {
	path, err := Find(program, "postgresql")
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.SysProcAttr = pg.stack.Dir, &syscall.SysProcAttr{Credential: pg.owner}
	return cmd, err
}

// Start starts the server again, on the same data and port.
func (pg *Postgres) Start() error {
	cmd, err := pg.command("postgres", "-D", pg.dir, "-p", portOf(pg.Address), "-k", "", "-h", "127.0.0.1", "-c", "max_connections=300")
	if err != nil {
		return err
	}
	if pg.Process, err = pg.stack.start(cmd, syscall.SIGQUIT); err != nil {
		return err
	}
	return pg.await(func(ctx context.Context) error { return Exec(ctx, pg.url("postgres"), "SELECT 1") })
}

// PIDs returns the ids of the server and of its children. It needs Linux.
func (pg *Postgres) PIDs() ([]int, error) {
	children, err := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pg.PID()), "task", strconv.Itoa(pg.PID()), "children"))
	pids := []int{pg.PID()}
	for child := range strings.FieldsSeq(string(children)) {
		pid, _ := strconv.Atoi(child)
		pids = append(pids, pid)
	}
	return pids, err
}

// Crash is kill -9 of the server and of its children.
func (pg *Postgres) Crash() error {
	if err := pg.Signal(syscall.SIGSTOP); err != nil { // so that it starts no more
		return err
	}
	pids, err := pg.PIDs()
	for _, pid := range pids[1:] {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	pg.Kill()
	return err
}

func (pg *Postgres) url(database string) string {
	return "postgres://postgres@" + pg.Address + "/" + database + "?sslmode=disable"
}

// NewDatabase returns the URL of an empty database.
func (pg *Postgres) NewDatabase() (string, error) {
	name := "recapito_" + strconv.FormatInt(pg.databases.Add(1), 10)
	return pg.url(name), Exec(context.Background(), pg.url("postgres"), "CREATE DATABASE "+name)
}

// Exec runs a script on a connection of its own.
func Exec(ctx context.Context, url, script string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, script)
	return err
}
