package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/wire"
)

func TestTheClientRepeatsOnlyWhatIsSafe(t *testing.T) {
	tn := begin(t)
	var calls atomic.Int64
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse(tn.URL))(t))
	// Every call takes effect, and two of each three answers are lost.
	lossy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1)%3 == 0 {
			forward.ServeHTTP(w, r)
			return
		}
		forward.ServeHTTP(httptest.NewRecorder(), r)
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer lossy.Close()
	flaky := tn.Client
	flaky.URL, flaky.Attempts = lossy.URL, 0

	event := wire.NewEvent{Type: "a", Data: []byte("1")}
	must(flaky.Publish(t.Context(), event))(t)
	must(flaky.PublishBatch(t.Context(), []wire.NewEvent{event, event}))(t)
	require.Len(t, all(t, flaky.Events(t.Context())), 3)

	endpoint := must(flaky.CreateEndpoint(t.Context(), wire.EndpointInput{URL: unusedURL}))(t)
	require.NotEmpty(t, endpoint.Secret)
	require.Len(t, all(t, tn.Endpoints(t.Context())), 1)

	_, err := flaky.ToggleEndpoint(t.Context(), endpoint.ID)
	var refusal *wire.Error
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, http.StatusBadGateway, refusal.StatusCode)
	require.False(t, *tn.state(endpoint.ID).IsActive)
}
