package stack

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// The keys of every Recapito that a Stack starts, unless its settings say otherwise.
const (
	AdminKey      = "admin-key-of-a-throwaway-server"
	EncryptionKey = "dGhlIGtleSBvZiBhIHRocm93YXdheSBzZXJ2ZXIuLi4="
)

// Settings are RECAPITO_ variables without that prefix. A name that starts with $ is another variable.
type Settings map[string]string

// With returns a copy with more laid over it.
func (s Settings) With(more ...Settings) Settings {
	merged := Settings{}
	for _, settings := range append([]Settings{s}, more...) {
		maps.Copy(merged, settings)
	}
	return merged
}

// Environment is this process's, with s in place of any settings that could point at a real server.
func (s Settings) Environment() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "RECAPITO_") || strings.HasPrefix(entry, "OTEL_")
	})
	for name, value := range s {
		name, other := strings.CutPrefix(name, "$")
		if !other {
			name = "RECAPITO_" + name
		}
		env = append(env, name+"="+value)
	}
	return env
}

// Build compiles the recapito command into the stack's folder. It must be called from inside the module.
func (s *Stack) Build(flags ...string) (binary string, err error) {
	binary = filepath.Join(s.Dir, "recapito")
	args := slices.Concat([]string{"build", "-o", binary}, flags, []string{"github.com/recapito-dev/recapito/cmd/recapito"})
	if output, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return binary, nil
}

// Server is a Recapito process.
type Server struct {
	*Process
	URL      string
	Settings Settings
	// Launcher is a command that Start runs the server through, such as a shell that lowers a limit.
	Launcher []string

	stack        *Stack
	binary, role string
}

// Recapito starts serve, api or worker with --dev, and waits until it answers.
func (s *Stack) Recapito(binary, role string, settings Settings) (*Server, error) {
	address := FreeAddress()
	defaults := Settings{"LISTEN": address, "ADMIN_KEY": AdminKey, "ENCRYPTION_KEY": EncryptionKey, "DEV": "true"}
	server := &Server{URL: "http://" + address, Settings: defaults.With(settings), stack: s, binary: binary, role: role}
	return server, server.Start()
}

// Start starts the server again, with its Settings.
func (s *Server) Start() (err error) {
	args := slices.Concat(s.Launcher, []string{s.binary, s.role})
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = s.Settings.Environment()
	if s.Process, err = s.stack.Start(cmd); err != nil {
		return err
	}
	return s.await(func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL+"/healthz", nil)
		if err != nil {
			return err
		}
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
}
