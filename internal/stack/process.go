// Package stack starts throwaway PostgreSQL, Redis and Recapito processes on loopback, for the tests
// and the benchmark.
package stack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const startTimeout = time.Minute

// Stack owns a temporary folder and the processes started through it.
type Stack struct {
	Dir string

	mu        sync.Mutex
	processes []*Process
	closers   []func()
}

// New makes the folder.
func New() (*Stack, error) {
	dir, err := os.MkdirTemp("", "recapito-")
	if err != nil {
		return nil, err
	}
	return &Stack{Dir: dir}, os.Chmod(dir, 0o755) //nolint:gosec // PostgreSQL runs as another user when we are root
}

// Processes returns all that were started, running or not.
func (s *Stack) Processes() []*Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.processes)
}

// Close ends every process and removes the folder.
func (s *Stack) Close() {
	for _, p := range slices.Backward(s.Processes()) {
		_ = p.Signal(syscall.SIGCONT)
		_ = p.Signal(p.ender)
		<-p.exited
	}
	for _, closer := range s.closers {
		closer()
	}
	_ = os.RemoveAll(s.Dir)
}

func (s *Stack) onClose(closer func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closers = append(s.closers, closer)
}

// Process is a child process with its output.
type Process struct {
	cmd    *exec.Cmd
	ender  syscall.Signal
	exited chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// Start runs cmd in the stack's folder, unless it names another.
func (s *Stack) Start(cmd *exec.Cmd) (*Process, error) { return s.start(cmd, syscall.SIGKILL) }

func (s *Stack) start(cmd *exec.Cmd, ender syscall.Signal) (*Process, error) {
	p := &Process{cmd: cmd, ender: ender, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = p, p, time.Second
	if cmd.Dir == "" {
		cmd.Dir = s.Dir
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	endWithParent(cmd.SysProcAttr, ender)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // ExitCode has it
		close(p.exited)
	}()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes = append(s.processes, p)
	return p, nil
}

func (p *Process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(text)
}

// Output is all that the process has printed.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal fails once the process has ended.
func (p *Process) Signal(signal syscall.Signal) error { return p.cmd.Process.Signal(signal) }

// Kill is kill -9.
func (p *Process) Kill() {
	_ = p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop sends SIGTERM, and returns the exit code.
func (p *Process) Stop() int {
	_ = p.Signal(syscall.SIGTERM)
	return p.ExitCode()
}

// ExitCode waits for the process to end, and kills one that takes too long.
func (p *Process) ExitCode() int {
	select {
	case <-p.exited:
	case <-time.After(startTimeout):
		p.Kill()
	}
	return p.cmd.ProcessState.ExitCode()
}

// await polls until ready succeeds, and fails if the process ends first.
func (p *Process) await(ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-p.exited:
		case <-ctx.Done():
		}
		return fmt.Errorf("%s did not start: %w\n%s", filepath.Base(p.cmd.Path), err, p.Output())
	}
}

// AwaitPort waits until the process listens on address.
func (p *Process) AwaitPort(address string) error {
	return p.await(func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// Ports come from below the range that the system hands out, so that a server can restart on its own.
const firstPort, portCount = 12_000, 20_000

var (
	portOffset = rand.IntN(portCount) //nolint:gosec // only spreads concurrent runs apart
	portsTaken atomic.Int64
)

// FreeAddress returns a loopback address that nothing listens on.
func FreeAddress() string {
	for {
		address := "127.0.0.1:" + strconv.Itoa(firstPort+(portOffset+int(portsTaken.Add(1)))%portCount)
		if listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address); err == nil {
			_ = listener.Close()
			return address
		}
	}
}

func portOf(address string) string { return address[strings.LastIndex(address, ":")+1:] }

// Find returns the path of a program, or an error that names the Debian package that has it.
func Find(program, debianPackage string) (string, error) {
	if path, err := exec.LookPath(program); err == nil {
		return path, nil
	}
	// Debian keeps servers off an ordinary user's PATH.
	for _, folder := range []string{"/usr/lib/postgresql/*/bin/", "/usr/sbin/"} {
		if paths, _ := filepath.Glob(folder + filepath.Base(program)); len(paths) > 0 {
			return paths[len(paths)-1], nil
		}
	}
	return "", errors.New(program + " is missing; install the package " + debianPackage)
}
