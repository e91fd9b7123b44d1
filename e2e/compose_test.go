package e2e

import (
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/recapito-dev/recapito/internal/stack"
)

// compose stands in for Docker. It runs the script of the service "keys", and then a server with the settings
// of the service "api", on the test's own stores.
type compose struct {
	*deployment
	keys, postgresData string
	dotEnv             map[string]string
}

func newCompose(t *testing.T) *compose {
	return &compose{deployment: emptyStores(t), keys: t.TempDir(), postgresData: t.TempDir()}
}

var composeVariable = regexp.MustCompile(`^\$\{(\w+):-(.*)\}$`)

func (c *compose) environment(t *testing.T, service string) stack.Settings {
	var file struct {
		Services map[string]struct{ Environment map[string]string }
	}
	require.NoError(t, yaml.Unmarshal(must(os.ReadFile("../docker-compose.yml"))(t), &file))
	require.NotContains(t, file.Services, "receiver")
	settings := stack.Settings{}
	for name, value := range file.Services[service].Environment {
		if variable := composeVariable.FindStringSubmatch(value); variable != nil {
			require.Empty(t, variable[2], "%s has a built-in value", name)
			value = c.dotEnv[variable[1]]
		}
		settings[strings.Replace("$"+name, "$RECAPITO_", "", 1)] = strings.Replace(value, "/keys", c.keys, 1)
	}
	return settings
}

func (c *compose) keepKeys(t *testing.T) (output string, err error) {
	cmd := exec.Command("sh", "../deploy/compose-keys.sh", c.keys, c.postgresData)
	cmd.Env = c.environment(t, "keys").Environment()
	printed, err := cmd.CombinedOutput()
	return string(printed), err
}

func (c *compose) key(t *testing.T, name string) string {
	return strings.TrimSpace(string(must(os.ReadFile(filepath.Join(c.keys, name)))(t)))
}

func (c *compose) up(t *testing.T) *tenant {
	output, err := c.keepKeys(t)
	require.NoError(t, err, output)
	require.NoError(t, os.WriteFile(filepath.Join(c.postgresData, "PG_VERSION"), nil, 0o600))
	c.serve(t, c.environment(t, "api"), stack.Settings{
		"ADMIN_KEY": "", "ENCRYPTION_KEY": "", "DEV": "", "DATABASE_URL_FILE": "", "REDIS_URL": c.stores["REDIS_URL"],
	})
	return c.tenant(t).as(c.key(t, "admin.key"), "acme")
}

func TestComposeGeneratesItsKeysOnceAndKeepsTheGuardShut(t *testing.T) {
	t.Parallel()
	c, other := newCompose(t), newCompose(t)
	tn := c.up(t)
	must(tn.PutSecret(t.Context(), "A", "value"))(t)
	tn.call("POST", "/webhooks/endpoints", `{"url":"http://receiver.test/"}`).refuses(400, "https://")
	require.Zero(t, c.Stop())
	require.Equal(t, tn.Key, c.up(t).Key)

	generated := c.key(t, "encryption.key")
	c.dotEnv = map[string]string{"RECAPITO_ENCRYPTION_KEY": otherEncryptionKey}
	for range 2 {
		must(c.keepKeys(t))(t)
	}
	require.Equal(t, []string{otherEncryptionKey, generated}, []string{c.key(t, "encryption.key"), c.key(t, "encryption.key.replaced")})

	other.dotEnv = map[string]string{"POSTGRES_PASSWORD": "p@ss: /wörd%"}
	must(other.keepKeys(t))(t)
	require.NotEqual(t, tn.Key, other.key(t, "admin.key"))
	require.NotEqual(t, generated, other.key(t, "encryption.key"))
	for _, each := range []*compose{c, other} {
		password, _ := must(url.Parse(each.key(t, "database-url")))(t).User.Password()
		require.Equal(t, each.key(t, "postgres-password"), password)
	}
	require.Equal(t, other.dotEnv["POSTGRES_PASSWORD"], other.key(t, "postgres-password"))
}

func TestTheChangelogsStepMovesComposeOffTheBuiltInKeys(t *testing.T) {
	t.Parallel()
	const builtInKey = "bG9jYWwtb25seSBrZXksIHBsZWFzZSBjaGFuZ2UgbWU="
	c, s := newCompose(t), newSink(t)
	c.serve(t, stack.Settings{"ENCRYPTION_KEY": builtInKey})
	endpoint := c.tenant(t).as(stack.AdminKey, "acme").endpoint(s.URL)
	require.Zero(t, c.Stop())
	require.NoError(t, os.WriteFile(filepath.Join(c.postgresData, "PG_VERSION"), nil, 0o600))

	output, err := c.keepKeys(t)
	require.Error(t, err)
	require.Contains(t, output, "CHANGELOG.md")
	require.Empty(t, must(os.ReadDir(c.keys))(t))

	c.dotEnv = map[string]string{}
	for _, setting := range regexp.MustCompile(`(?m)^ *(\w+)=(\S+)$`).FindAllStringSubmatch(codeBlocks(t, "../CHANGELOG.md", "ini")[0], -1) {
		c.dotEnv[setting[1]] = setting[2]
	}
	c.up(t)
	require.Zero(t, c.Stop())
	output, code := runToEnd(t, c.stack, c.Settings, "reseal")
	require.Zero(t, code, output)

	c.dotEnv = map[string]string{"RECAPITO_ALLOW_HTTP": "true", "RECAPITO_ALLOW_NETWORKS": "127.0.0.1"}
	c.up(t).send()
	require.NoError(t, verifies(s.await(1)[0], endpoint.Secret))
	require.NotEqual(t, builtInKey, c.key(t, "encryption.key"))
	require.Equal(t, "local-only", c.key(t, "postgres-password"))
}
