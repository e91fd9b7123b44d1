package handlers

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/schedule"
	"github.com/recapito-dev/recapito/internal/webhook"
)

func TestATaskIsCutToTheFreeSlots(t *testing.T) {
	slots, attempts := newSlots(5), make([]protocol.TaskAttempt, 9)
	for i := range attempts {
		attempts[i].Delivery = webhook.NewID()
	}
	admit := func() (chains [][]protocol.TaskAttempt, excess []protocol.AttemptID) {
		task := protocol.Task{Attempts: attempts, Chains: []int{3, 3, 3}}
		excess = slots.admit(&task)
		return slices.Collect(task.EachChain()), excess
	}
	chains, excess := admit()
	require.Equal(t, [][]protocol.TaskAttempt{attempts[:3], attempts[3:5]}, chains)
	require.Equal(t, protocol.Task{Attempts: attempts[5:]}.AttemptIDs(), excess)

	chains, excess = admit()
	require.Empty(t, chains)
	require.Len(t, excess, len(attempts))

	slots.free(schedule.Load{Attempts: 1})
	chains, _ = admit()
	require.Equal(t, [][]protocol.TaskAttempt{attempts[:1]}, chains)
}

func TestATaskWhoseBodiesDoNotFitIsRequeuedWhole(t *testing.T) {
	slots := newSlots(5)
	require.Empty(t, slots.admit(&protocol.Task{Attempts: make([]protocol.TaskAttempt, 1), Bytes: schedule.WorkerBytes}))
	task := protocol.Task{Attempts: make([]protocol.TaskAttempt, 2), Bytes: 1}
	require.Len(t, slots.admit(&task), 2)
	require.Zero(t, task.Bytes)
}
