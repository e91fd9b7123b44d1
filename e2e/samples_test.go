//go:build real

package e2e

import (
	"os/exec"
	"path/filepath"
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
