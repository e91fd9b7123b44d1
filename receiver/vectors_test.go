package receiver

import (
	"encoding/json"
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// The SDKs read the same file.
func TestTheSharedVectors(t *testing.T) {
	var file struct {
		Now     int64
		Vectors []struct {
			Name, Body, Error string
			Secrets           []string
			Headers           map[string]string
			Webhook           Webhook
		}
	}
	content, err := os.ReadFile("testdata/vectors.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(content, &file))
	require.NotEmpty(t, file.Vectors)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Unix(file.Now, 0)))
		for _, v := range file.Vectors {
			header := http.Header{}
			for name, value := range v.Headers {
				header.Set(name, value)
			}
			got, err := Verifier{Secrets: v.Secrets}.Verify(header, []byte(v.Body))
			require.Equal(t, map[string]error{"unsigned": ErrUnsigned, "signature": ErrSignature, "timestamp": ErrTimestamp}[v.Error], err, v.Name)
			got.SignedAt, got.Body = time.Time{}, nil
			require.Equal(t, v.Webhook, got, v.Name)
		}
	})
}
