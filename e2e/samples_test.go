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

func TestTheGoSampleOfAReceiver(t *testing.T) {
	tn, program := begin(t), filepath.Join(t.TempDir(), "receiver")
	source := writeFile(t, "main.go", codeBlocks(t, "../docs/receiving.md", "go")[0])
	output, err := exec.Command("go", append(append([]string{"build", "-o", program}, buildFlags()...), source)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	checkReceiverSample(tn, func(settings stack.Settings) *exec.Cmd {
		cmd := exec.Command(program)
		cmd.Env = settings.Environment()
		return cmd
	})
}

// checkReceiverSample sends every profile to a sample of docs/receiving.md, through a rotation.
func checkReceiverSample(tn *tenant, command func(stack.Settings) *exec.Cmd) {
	const secret = "whsec_dGhlIHNlY3JldCBvZiB0aGUgc2FtcGxlcw=="
	t, address := tn.t, stack.FreeAddress()
	asymmetric := tn.endpoint("http://"+address, profile("svix"), oneAttempt, `"signing":"ed25519","events":["none"]`)
	cmd := command(stack.Settings{"$PORT": strings.Split(address, ":")[1], "$WEBHOOK_SECRETS": "whsec_b3RoZXI= " + secret + " " + *asymmetric.PublicKey})
	require.NoError(t, must(newStack(t).Start(cmd))(t).AwaitPort(address))

	test := func(id string) int {
		return *tn.attempted(must(tn.TestEndpoint(t.Context(), id))(t).Deliveries[0].ID, 1).StatusCode
	}
	require.Less(t, test(asymmetric.ID), 300)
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
			cmd := exec.Command(map[string]string{".mjs": "node", ".py": "python3", ".go": file + ".exe"}[filepath.Ext(file)], file)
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
