//go:build real

package e2e

import (
	"html"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

func TestTheReceiversGuidesSamples(t *testing.T) {
	const secret = "whsec_dGhlIHNlY3JldCBvZiB0aGUgc2FtcGxlcw=="
	for language, command := range map[string]func(t *testing.T, source string) *exec.Cmd{
		"go": func(t *testing.T, source string) *exec.Cmd {
			program := filepath.Join(t.TempDir(), "receiver")
			output, err := exec.Command("go", append(append([]string{"build", "-o", program}, buildFlags()...), writeFile(t, "main.go", source))...).CombinedOutput()
			require.NoError(t, err, "%s", output)
			return exec.Command(program)
		},
		"js": func(t *testing.T, source string) *exec.Cmd {
			return exec.Command("node", writeFile(t, "receiver.mjs", source))
		},
		"python": func(t *testing.T, source string) *exec.Cmd {
			return exec.Command("python3", writeFile(t, "receiver.py", source))
		},
	} {
		t.Run(language, func(t *testing.T) {
			tn, address := begin(t), stack.FreeAddress()
			cmd := command(t, codeBlocks(t, "../docs/receiving.md", language)[0])
			secrets, asymmetric := "whsec_b3RoZXI= "+secret, tn.endpoint("http://"+address, profile("svix"), oneAttempt, `"signing":"ed25519","events":["none"]`)
			if language != "python" {
				secrets += " " + *asymmetric.PublicKey
			}
			cmd.Env = stack.Settings{"$PORT": strings.Split(address, ":")[1], "$WEBHOOK_SECRETS": secrets}.Environment()
			require.NoError(t, must(newStack(t).Start(cmd))(t).AwaitPort(address))

			test := func(id string) int {
				return *tn.attempted(must(tn.TestEndpoint(t.Context(), id))(t).Deliveries[0].ID, 1).StatusCode
			}
			require.Equal(t, language == "python", test(asymmetric.ID) == 401)
			require.Equal(t, 401, test(tn.endpoint("http://"+address, oneAttempt, `"events":["none"],"secret":"`+*asymmetric.PublicKey+`"`).ID))
			for _, name := range profiles {
				endpoint := tn.endpoint("http://"+address, profile(name), oneAttempt, `"secret":"`+secret+`"`)
				send := func() string { return tn.publish("a", `{"text": "è <b>", "n": 1.10}`).Deliveries[0].ID }
				tn.ends(send(), wire.Succeeded)
				must(tn.RotateSecret(t.Context(), endpoint.ID, wire.Rotation{}))(t)
				tn.ends(send(), wire.Succeeded) // with only the old secret
				require.NoError(t, tn.EndOverlap(t.Context(), endpoint.ID))
				require.Equal(t, 401, *tn.ends(send(), wire.DeadLetter).StatusCode)
				must(tn.RotateSecret(t.Context(), endpoint.ID, wire.Rotation{Secret: secret}))(t)
				tn.ends(send(), wire.Succeeded) // with only the new one
				require.NoError(t, tn.DeleteEndpoint(t.Context(), endpoint.ID))
			}
		})
	}
}

func TestEachSnippetVerifiesItsEndpoint(t *testing.T) {
	tn := begin(t)
	s, snippet := signIn(tn), regexp.MustCompile(`(?s)data-file="(.*?)"><code>(.*?)</code>`)
	for _, format := range [][2]string{{"mailingcore", "hmac"}, {"fire", "hmac"}, {"standard", "hmac"}, {"svix", "ed25519"}} {
		endpoint := tn.endpoint(unusedURL, profile(format[0]), oneAttempt, `"signing":"`+format[1]+`"`)
		key := endpoint.Secret
		if endpoint.PublicKey != nil {
			key = *endpoint.PublicKey
		}
		setup := "/console/endpoints/" + endpoint.ID + "/setup?tenant=" + tn.Tenant
		found := snippet.FindAllStringSubmatch(s.get(setup).is(200).body, -1)
		require.Len(t, found, 3)
		var addresses []string
		for _, match := range found {
			file, address := writeFile(t, match[1], html.UnescapeString(match[2])), stack.FreeAddress()
			cmd := exec.Command(map[string]string{".mjs": "node", ".py": "/usr/bin/python3", ".go": file + ".exe"}[filepath.Ext(file)], file) // Debian's has cryptography
			if filepath.Ext(file) == ".go" {
				output, err := exec.Command("go", append(append([]string{"build", "-o", cmd.Path}, buildFlags()...), file)...).CombinedOutput()
				require.NoError(t, err, "%s", output)
			}
			cmd.Env = stack.Settings{"$PORT": strings.Split(address, ":")[1], "$WEBHOOK_KEY": key}.Environment()
			require.NoError(t, must(newStack(t).Start(cmd))(t).AwaitPort(address))
			addresses = append(addresses, address)
		}
		answers := func(want string) {
			for _, address := range addresses {
				tn.patch(endpoint.ID, `"url":"http://`+address+`"`)
				require.Contains(t, s.form(setup, "/setup").send().is(200).body, want, format)
			}
		}
		answers("Your receiver answered 204")
		must(tn.RotateSecret(t.Context(), endpoint.ID, wire.Rotation{}))(t)
		answers("Your receiver answered 204")
		must(tn.RotateSecret(t.Context(), endpoint.ID, wire.Rotation{OverlapSeconds: new(0)}))(t)
		answers("the receiver answered 401")
	}
}
