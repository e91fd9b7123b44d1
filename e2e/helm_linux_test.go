//go:build real

package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

// renderChart returns the chart's objects by kind and name.
func renderChart(t *testing.T, args ...string) map[string]gjson.Result {
	output, err := exec.Command("helm", append([]string{"template", "hooks", "../deploy/helm"}, args...)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	objects := map[string]gjson.Result{}
	for decoder := yaml.NewDecoder(bytes.NewReader(output)); ; {
		var document any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		object := gjson.ParseBytes(must(json.Marshal(document))(t))
		objects[object.Get("kind").Str+"/"+object.Get("metadata.name").Str] = object
	}
}

// startPod runs a pod's command as its user, with its variables and secret files, on a read-only root. It returns once each probe has passed.
func startPod(t *testing.T, s *stack.Stack, pod gjson.Result, secret map[string]string) *stack.Server {
	container, volume, mounted, address := pod.Get("containers.0"), pod.Get("volumes.0.secret"), t.TempDir(), stack.FreeAddress()
	for _, item := range volume.Get("items").Array() {
		require.NoError(t, os.WriteFile(filepath.Join(mounted, item.Get("path").Str), []byte(secret[item.Get("key").Str]), os.FileMode(volume.Get("defaultMode").Int())))
	}
	adapt := strings.NewReplacer(container.Get("volumeMounts.0.mountPath").Str, mounted, ":"+container.Get("ports.0.containerPort").String(), address)
	settings := stack.Settings{}
	for _, variable := range container.Get("env").Array() {
		settings["$"+variable.Get("name").Str] = adapt.Replace(variable.Get("value").Str)
	}
	require.True(t, container.Get("securityContext.readOnlyRootFilesystem").Bool())
	script := `for dir in / "$PWD" "${TMPDIR:-/tmp}"; do mount -o remount,bind,ro "$(stat -c %m "$dir")"; done; exec unshare --map-user=` + pod.Get("securityContext.runAsUser").String() + ` "$0" "$@"`
	cmd := exec.Command(withOwnMounts[0], slices.Concat(withOwnMounts[1:], []string{"sh", "-ec", script, binary, container.Get("args.0").Str})...)
	cmd.Env = settings.Environment()
	server := &stack.Server{Process: must(s.Start(cmd))(t), URL: "http://" + address}
	require.NoError(t, server.AwaitPort(address))
	for _, probe := range []string{"startupProbe", "livenessProbe", "readinessProbe"} {
		require.Equal(t, container.Get("ports.0.name").Str, container.Get(probe+".httpGet.port").Str)
		(&tenant{t: t, URL: server.URL}).call("GET", container.Get(probe+".httpGet.path").Str, "").is(200)
	}
	return server
}

func TestTheChartsPodsDeliver(t *testing.T) {
	t.Parallel()
	d, s := emptyStores(t), newSink(t)
	objects := renderChart(t, "--values", writeFile(t, "values.yaml", codeBlocks(t, "../docs/deploying.md", "yaml")[0]),
		"--set", "settings.ALLOW_HTTP=true,settings.RECAPITO_ALLOW_NETWORKS={10.1.0.0/16,127.0.0.0/8}", "--values", writeFile(t, "more.yaml", "settings: {CONCURRENCY: 100}\npodAnnotations: {prometheus.io/port: 8080}"))
	secret := map[string]string{"database-url": d.stores["DATABASE_URL"], "redis-url": d.stores["REDIS_URL"], "admin-key": stack.AdminKey + "\n", "encryption-key": stack.EncryptionKey}
	for key := range secret {
		require.Contains(t, codeBlocks(t, "../docs/deploying.md", "sh")[1], "--from-literal="+key+"=")
	}
	api, workers := objects["Deployment/hooks-api"], objects["Deployment/hooks-worker"]
	worker := startPod(t, d.stack, workers.Get("spec.template.spec"), secret)
	d.Server = startPod(t, d.stack, api.Get("spec.template.spec"), secret)

	tn := d.tenant(t)
	require.Equal(t, "standard", tn.endpoint(s.URL).Profile)
	tn.ends(tn.send(), wire.Succeeded)
	require.Zero(t, worker.Stop())
	require.Zero(t, d.Stop())

	const podLabels = "spec.template.metadata.labels"
	require.JSONEq(t, api.Get(podLabels).Raw, objects["Service/hooks-api"].Get("spec.selector").Raw)
	require.JSONEq(t, api.Get(podLabels).Raw, objects["PodDisruptionBudget/hooks-api"].Get("spec.selector.matchLabels").Raw)
	require.JSONEq(t, workers.Get(podLabels).Raw, objects["PodDisruptionBudget/hooks-worker"].Get("spec.selector.matchLabels").Raw)
	require.JSONEq(t, `{"prometheus.io/port":"8080"}`, workers.Get("spec.template.metadata.annotations").Raw)
	require.NotContains(t, workers.Raw, "admin-key")
	require.Contains(t, string(must(os.ReadFile("../Dockerfile"))(t)), "USER "+api.Get("spec.template.spec.securityContext.runAsUser").String())

	for value, cause := range map[string]string{"settings.ADMIN_KEY=x": "go in the Secret", "workers.replicas=3": "workers", "image.tag=1": "string"} {
		output, err := exec.Command("helm", "template", "../deploy/helm", "--set", "image.repository=a,"+value).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(output), cause)
	}
}
