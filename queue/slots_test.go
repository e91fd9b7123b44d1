package queue

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/schedule"
	"github.com/recapito-dev/recapito/internal/webhook"
)

func TestATaskIsCutToTheFreeSlots(t *testing.T) {
	slots, tickets := newSlots(5), make([]webhook.Ticket, 9)
	for i := range tickets {
		tickets[i].Delivery = webhook.NewID()
	}
	admit := func() (chains [][]webhook.Ticket, excess []webhook.Ticket) {
		task := Task{Tickets: tickets, Chains: []int{3, 3, 3}}
		require.NoError(t, slots.admit(t.Context(), &task))
		return slices.Collect(task.EachChain()), task.Excess
	}
	chains, excess := admit()
	require.Equal(t, [][]webhook.Ticket{tickets[:3], tickets[3:5]}, chains)
	require.Equal(t, tickets[5:], excess)

	chains, excess = admit()
	require.Empty(t, chains)
	require.Equal(t, tickets, excess)

	slots.Free(schedule.Load{Attempts: 1})
	chains, _ = admit()
	require.Equal(t, [][]webhook.Ticket{tickets[:1]}, chains)
}
