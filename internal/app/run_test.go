package app

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/recapito-dev/recapito/client"
	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

func TestRunLeavesNoGoroutineBehind(t *testing.T) {
	defer goleak.VerifyNone(t)
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { stop() }))
	defer receiver.Close()

	config := Config{
		Listen: stack.FreeAddress(), DataDir: t.TempDir(), AdminKey: stack.AdminKey, Dev: true,
		Concurrency: 10, LogLevel: "info", LogFormat: "text",
	}
	ended := make(chan error)
	go func() { ended <- Run(ctx, Serve, config, io.Discard, io.Discard) }()

	api := client.Client{URL: "http://" + config.Listen, Key: config.AdminKey, Tenant: "acme", HTTPClient: receiver.Client(), Attempts: 20}
	_, err := api.PutSecret(ctx, "A", "the client repeats this until the server is up")
	require.NoError(t, err)
	endpoint, err := api.CreateEndpoint(ctx, wire.EndpointInput{URL: receiver.URL})
	require.NoError(t, err)
	_, err = api.TestEndpoint(t.Context(), endpoint.ID)
	require.NoError(t, err)
	require.NoError(t, <-ended)
	require.ErrorIs(t, ctx.Err(), context.Canceled, "the webhook arrived")
}
