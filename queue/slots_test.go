package queue

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/schedule"
	"github.com/recapito-dev/recapito/internal/webhook"
)

func TestATaskIsCutToTheFreeSlots(t *testing.T) {
	slots, attempts := newSlots(5), make([]protocol.AttemptID, 9)
	for i := range attempts {
		attempts[i].Delivery = webhook.NewID()
	}
	admit := func() (chains [][]protocol.AttemptID, excess []protocol.AttemptID) {
		task := Task{Attempts: attempts, Chains: []int{3, 3, 3}}
		require.NoError(t, slots.admit(t.Context(), &task))
		return slices.Collect(task.EachChain()), task.Excess
	}
	chains, excess := admit()
	require.Equal(t, [][]protocol.AttemptID{attempts[:3], attempts[3:5]}, chains)
	require.Equal(t, attempts[5:], excess)

	chains, excess = admit()
	require.Empty(t, chains)
	require.Equal(t, attempts, excess)

	slots.Free(schedule.Load{Attempts: 1})
	chains, _ = admit()
	require.Equal(t, [][]protocol.AttemptID{attempts[:1]}, chains)
}
