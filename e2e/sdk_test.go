//go:build real

package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

// sdk is a project outside the repository, which has one SDK installed from its built package.
type sdk struct {
	// install is a shell script that starts in the project's folder, with $SDK as the folder of the SDK's source.
	install            string
	folder, language   string
	runFile, runTests  []string
	extension, passing string
}

var sdks = []*sdk{
	{
		language: "js", folder: "typescript", extension: ".mjs", runFile: []string{"node"},
		install:  `npm pack --silent "$SDK" && echo '{"type":"module"}' > package.json && npm install --silent --offline --no-audit ./*.tgz && cp -R "$SDK/test" .`,
		runTests: []string{"node", "--test", "test/*.test.ts"}, passing: `pass [1-9]\d+`,
	},
	{
		language: "python", folder: "python", extension: ".py", runFile: []string{"venv/bin/python"},
		install: `python3 -m build --no-isolation --outdir . "$SDK" && python3 -m venv --system-site-packages --without-pip venv &&
			venv/bin/python -m pip install --quiet --no-index ./*.whl && cp -R "$SDK/tests" .`,
		runTests: []string{"venv/bin/python", "-m", "unittest", "discover", "tests"}, passing: `Ran [1-9]\d* tests`,
	},
}

// project runs commands where an SDK is installed.
type project struct {
	*sdk
	dir string
}

func (p project) command(settings stack.Settings, args ...string) *exec.Cmd {
	cmd := exec.Command("env", append([]string{"-C", p.dir}, args...)...)
	cmd.Env = settings.Environment()
	return cmd
}

func (p project) run(t *testing.T, settings stack.Settings, args ...string) string {
	t.Helper()
	output, err := p.command(settings, args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

// sample returns the arguments that run a page's code in this language.
func (p project) sample(t *testing.T, page string) []string {
	name := strings.TrimSuffix(page, ".md") + p.extension
	require.NoError(t, os.WriteFile(filepath.Join(p.dir, name), []byte(strings.Join(codeBlocks(t, "../docs/"+page, p.language), "\n")), 0o600))
	return append(slices.Clone(p.runFile), name)
}

func TestEachSDKFromItsPackage(t *testing.T) {
	t.Parallel()
	for _, kit := range sdks {
		t.Run(kit.folder, func(t *testing.T) {
			tn, p := begin(t), project{kit, t.TempDir()}
			p.run(t, stack.Settings{"$SDK": must(filepath.Abs("../sdk/" + kit.folder))(t)}, "sh", "-ec", kit.install)
			settings := stack.Settings{
				"URL": tn.URL, "KEY": tn.platformKey(wire.ScopePublish, wire.ScopeManage, wire.ScopeMetrics),
				"FLAKY_URL": losingFirstAnswers(t, tn.URL), "SILENT_URL": heldSink(t).URL, "$VECTORS": must(filepath.Abs("../receiver/testdata/vectors.json"))(t),
			}
			require.Regexp(t, kit.passing, p.run(t, settings, kit.runTests...))
			checkReceiverSample(tn, func(settings stack.Settings) *exec.Cmd { return p.command(settings, p.sample(t, "receiving.md")...) })

			d := deploy(t, nil) // the manual's tenant is acme
			acme := d.tenant(t).as(stack.AdminKey, "acme")
			acme.endpoint(failingSink(t, 500).URL, oneAttempt)
			settings = stack.Settings{"URL": d.URL, "KEY": acme.platformKey(wire.ScopePublish, wire.ScopeRead)}
			for range 2 {
				p.run(t, settings, p.sample(t, "publishing.md")...)
			}
			deliveries := acme.log(wire.DeliveryQuery{})
			require.Len(t, deliveries, 1)
			acme.ends(deliveries[0].ID, wire.DeadLetter)
			require.Contains(t, p.run(t, settings, p.sample(t, "sdks.md")...), deliveries[0].ID)
		})
	}
}

// forward passes a sink's request on to a server.
func forward(w http.ResponseWriter, h hit, server string) {
	target, _ := url.Parse(server) // it is a test server's
	h.Body = io.NopCloser(strings.NewReader(h.body))
	httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, h.Request)
}

// losingFirstAnswers is a gateway that passes each request on, but answers the first of its kind with a 502.
func losingFirstAnswers(t *testing.T, server string) string {
	var seen sync.Map
	return newSink(t, func(w http.ResponseWriter, h hit) {
		if _, again := seen.LoadOrStore(h.Method+h.URL.Path, true); !again {
			w.WriteHeader(http.StatusBadGateway)
			w = httptest.NewRecorder()
		}
		forward(w, h, server)
	}).URL
}

func TestTheGuideToPublishing(t *testing.T) {
	t.Parallel()
	d, s, database := deploy(t, nil), newSink(t), must(postgres.NewDatabase())(t)
	d.tenant(t).as(stack.AdminKey, "acme").endpoint(s.URL)
	const page = "../docs/publishing.md"
	// The last command runs until it is stopped, so it must take the shell's place.
	script := strings.NewReplacer("recapito relay --from", "exec "+binary+" relay --from", "recapito ", binary+" ", "https://webhooks.example.com", d.URL).
		Replace(strings.Join(codeBlocks(t, page, "sh"), "\n"))
	cmd := exec.Command("sh", "-ec", script)
	cmd.Env = stack.Settings{"ADMIN_KEY": stack.AdminKey, "$APP_DATABASE_URL": database, "$GORACE": "atexit_sleep_ms=0"}.Environment()
	awaitOutput(t, must(d.stack.Start(cmd))(t), "relaying")
	require.Equal(t, "order-1042-paid", s.await(1)[0].field("id").Str)
	require.NoError(t, stack.Exec(t.Context(), database, "CREATE TABLE orders (id int, paid boolean);"+codeBlocks(t, page, "sql")[0]))
	require.EqualValues(t, 1043, s.await(2)[1].field("data.id").Int())
}
