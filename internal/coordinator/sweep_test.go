package coordinator

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/protocol"
)

type manyBacklogs struct{ Store }

func (manyBacklogs) Backlogs(context.Context, time.Time) ([]protocol.Wake, error) {
	return make([]protocol.Wake, 2*mailboxEntries), nil
}

func TestALargeSweepLeavesRoomForOtherNotifications(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inbox := newMailbox()
		go func() { assert.NoError(t, New(manyBacklogs{}, nil).sweep(t.Context(), inbox)) }()
		for wakes := 0; wakes < 2*mailboxEntries; {
			time.Sleep(time.Second / 10)
			inbox.put(protocol.Notification{Completions: make([]protocol.Completion, 1)})
			taken := inbox.take()
			require.Len(t, taken.Completions, 1)
			require.NotEmpty(t, taken.Wakes)
			wakes += len(taken.Wakes)
		}
	})
}
