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

// Tests against receivers that run on code which others wrote.

func startNode(t *testing.T, script string, env stack.Settings) (address string) {
	address = stack.FreeAddress()
	cmd := exec.Command("node", must(filepath.Abs(script))(t))
	cmd.Env = env.With(stack.Settings{"$PORT": strings.Split(address, ":")[1]}).Environment()
	require.NoError(t, must(newStack(t).Start(cmd))(t).AwaitPort(address))
	return address
}

func TestAReceiverWrittenForSvixNeedsNoChange(t *testing.T) {
	const secret = "whsec_dGhlIHNlY3JldCBmcm9tIFN2aXgu"
	require.DirExists(t, "svix/node_modules", "make test-real installs it")
	tn := begin(t)
	endpoint := tn.endpoint("http://"+startNode(t, "svix/receiver.js", stack.Settings{"$SECRET": secret}), profile("svix"), oneAttempt, `"secret":"`+secret+`"`)
	send := func() string { return tn.publish("a", `{ "text": "è <b>", "n": 1.10 }`).Deliveries[0].ID }
	require.JSONEq(t, `{"text":"è <b>","n":1.1}`, *tn.ends(send(), wire.Succeeded).ResponseBody)
	must(tn.RotateSecret(t.Context(), endpoint.ID, wire.Rotation{}))(t)
	tn.ends(send(), wire.Succeeded)
	require.NoError(t, tn.EndOverlap(t.Context(), endpoint.ID))
	require.Equal(t, 401, *tn.ends(send(), wire.DeadLetter).StatusCode)
}

// Go's server cannot renegotiate.
const renegotiatingServer = `
import { createServer } from "node:https";
createServer({ cert: process.env.CERT, key: process.env.KEY, maxVersion: "TLSv1.2" }, (request, response) => {
  request.resume().on("end", () => request.socket.renegotiate({ requestCert: true, rejectUnauthorized: false },
    () => response.end(request.socket.getPeerCertificate().subject?.CN ?? "nobody")));
}).listen(process.env.PORT, "127.0.0.1");`

func TestAReceiverMayRenegotiateToAskForACertificate(t *testing.T) {
	tn, own := begin(t), certificate(t, "server", nil)
	address := startNode(t, writeFile(t, "server.mjs", renegotiatingServer), stack.Settings{"$CERT": own.CertPEM, "$KEY": own.KeyPEM})
	endpoint := tn.endpoint("https://"+address, oneAttempt, tlsSettings(t, own, nil))
	for range 2 {
		require.Equal(t, "nobody", *tn.ends(tn.send(), wire.Succeeded).ResponseBody)
	}
	tn.patch(endpoint.ID, tlsSettings(t, own, certificate(t, "ann", nil)))
	require.Equal(t, "ann", *tn.ends(tn.send(), wire.Succeeded).ResponseBody)
}
