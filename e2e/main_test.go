// Package e2e tests the built binary from outside. The suite runs on the embedded stores, and with
// the tag "real" on PostgreSQL and Redis, together with the tests that need several processes or a browser.
package e2e

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
)

// patience is how long a test waits for what must happen. It is no measure of speed.
const patience = 3 * time.Minute

var (
	binary string
	// shared serves the tests that need nothing of their own but a tenant.
	shared *deployment
)

func TestMain(m *testing.M) {
	flag.StringVar(&binary, "binary", "", "test this build of recapito, such as the last release, and not the working tree")
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		code = 1
	}
	os.Exit(code)
}

func run(m *testing.M) (code int, err error) {
	root, err := stack.New()
	if err != nil {
		return 0, err
	}
	defer root.Close()
	if err := prepareStores(root); err != nil {
		return 0, err
	}
	if flag.Parse(); binary == "" {
		if binary, err = root.Build(buildFlags()...); err != nil {
			return 0, err
		}
	}
	if shared, err = startDeployment(root, nil); err != nil {
		return 0, err
	}
	if err := addWorkers(shared); err != nil {
		return 0, err
	}
	code = m.Run()
	if code != 0 {
		fmt.Println(complaints(root))
	}
	return code, crashes(root)
}

// buildFlags gives the binary the race detector when the tests have it.
func buildFlags() []string {
	info, _ := debug.ReadBuildInfo()
	for _, setting := range info.Settings {
		if setting.Key == "-race" && setting.Value == "true" {
			return []string{"-race"}
		}
	}
	return nil
}

func crashes(s *stack.Stack) error {
	for _, process := range s.Processes() {
		for _, sign := range []string{"WARNING: DATA RACE", "panicked", "panic:"} {
			if _, rest, found := strings.Cut(process.Output(), sign); found {
				return fmt.Errorf("a process printed %s%.6000s", sign, rest)
			}
		}
	}
	return nil
}

func complaints(s *stack.Stack) string {
	var lines []string
	for _, process := range s.Processes() {
		for line := range strings.Lines(process.Output()) {
			if strings.Contains(line, "level=WARN") || strings.Contains(line, "ERROR") {
				lines = append(lines, line)
			}
		}
	}
	return strings.Join(lines[:min(len(lines), 30)], "")
}

// deployment is a Recapito with its stores.
type deployment struct {
	*stack.Server // it serves the API
	stack         *stack.Stack
	Redis         *stack.Redis // nil unless it is a single real server
	stores        stack.Settings
}

func newStack(t *testing.T) *stack.Stack {
	t.Helper()
	s, err := stack.New()
	require.NoError(t, err)
	t.Cleanup(func() {
		s.Close()
		if t.Failed() {
			t.Log(complaints(s))
		}
		require.NoError(t, crashes(s))
	})
	return s
}

func startDeployment(s *stack.Stack, settings stack.Settings) (d *deployment, err error) {
	d = &deployment{stack: s}
	if err := newStores(d); err != nil {
		return nil, err
	}
	d.Server, err = s.Recapito(binary, "serve", d.stores.With(settings))
	return d, err
}

// deploy starts a recapito serve for one test.
func deploy(t *testing.T, settings stack.Settings) *deployment {
	t.Helper()
	d, err := startDeployment(newStack(t), settings)
	require.NoError(t, err)
	return d
}

// emptyStores is a deployment that a test can prepare before it calls serve.
func emptyStores(t *testing.T) *deployment {
	t.Helper()
	d := &deployment{stack: newStack(t)}
	require.NoError(t, newStores(d))
	return d
}

func (d *deployment) serve(t *testing.T, settings ...stack.Settings) {
	t.Helper()
	d.Server = must(d.stack.Recapito(binary, "serve", d.stores.With(settings...)))(t)
}

// logs is all that the deployment's processes have printed.
func (d *deployment) logs() string {
	var all strings.Builder
	for _, process := range d.stack.Processes() {
		all.WriteString(process.Output())
	}
	return all.String()
}

func (d *deployment) awaitLog(t *testing.T, words string) {
	t.Helper()
	eventually(t, "the log to say "+words, func() bool { return strings.Contains(d.logs(), words) })
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline, pause := time.Now().Add(patience), 5*time.Millisecond; !done(); pause = min(pause*3/2, 250*time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waited in vain for %s", what)
		time.Sleep(pause)
	}
}
