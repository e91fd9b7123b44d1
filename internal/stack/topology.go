package stack

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// Standby starts a read-only copy that follows the server.
func (pg *Postgres) Standby() (*Postgres, error) {
	standby, err := pg.sibling("standby-")
	if err != nil {
		return nil, err
	}
	backUp, err := pg.command("pg_basebackup", "-d", pg.url("postgres"), "-D", standby.dir, "-R", "--checkpoint=fast", "--no-sync")
	if err != nil {
		return nil, err
	}
	if output, err := backUp.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("pg_basebackup: %w\n%s", err, output)
	}
	return standby, standby.Start()
}

// sibling has a new address, and an empty folder of the same owner.
func (pg *Postgres) sibling(prefix string) (*Postgres, error) {
	dir, err := os.MkdirTemp(pg.stack.Dir, prefix)
	other := &Postgres{stack: pg.stack, dir: dir, Address: FreeAddress()}
	if err == nil && pg.owner != nil {
		err = other.disown()
	}
	return other, err
}

// Pooler is a PgBouncer in transaction mode.
type Pooler struct {
	*Process
	Address string
	files   *Postgres
}

// Pooler starts one in front of the server.
func (pg *Postgres) Pooler() (*Pooler, error) {
	files, err := pg.sibling("pooler-")
	if err != nil {
		return nil, err
	}
	config := fmt.Sprintf("[databases]\n* = host=127.0.0.1 port=%s user=postgres\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %s\n"+
		"unix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 8\n", portOf(pg.Address), portOf(files.Address))
	if err := os.WriteFile(filepath.Join(files.dir, "pgbouncer.ini"), []byte(config), 0o644); err != nil { //nolint:gosec // another user reads it
		return nil, err
	}
	p := &Pooler{Address: files.Address, files: files}
	return p, p.Start()
}

// Start starts the pooler again, on the same port.
func (p *Pooler) Start() error {
	path, err := Find("pgbouncer", "pgbouncer")
	if err != nil {
		return err
	}
	cmd := exec.Command(path, filepath.Join(p.files.dir, "pgbouncer.ini"))
	cmd.Dir, cmd.SysProcAttr = p.files.dir, &syscall.SysProcAttr{Credential: p.files.owner}
	if p.Process, err = p.files.stack.Start(cmd); err != nil {
		return err
	}
	return p.AwaitPort(p.Address)
}
