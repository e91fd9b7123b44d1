package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Cause is what made a rescue necessary.
type Cause string

// The causes of a rescue.
const (
	DeadWorker    Cause = "dead_worker"
	LostTask      Cause = "lost_task"
	SilentSession Cause = "silent_session"
)

var (
	leaderChanges = promauto.NewCounter(prometheus.CounterOpts{
		Name: "recapito_leader_changes_total", Help: "Times that this process has become the leader.",
	})
	queueRebuilds = promauto.NewCounter(prometheus.CounterOpts{
		Name: "recapito_queue_rebuilds_total", Help: "Times that this process found Redis emptied, and filled it again from the database.",
	})
	stalled = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "recapito_delivery_stalled", Help: "1 while due deliveries stand still. /readyz says why.",
	})
	rescues = newRescueCounters()
)

func newRescueCounters() *prometheus.CounterVec {
	counters := promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "recapito_rescues_total", Help: "Repairs that this process has made, by their cause.",
	}, []string{"cause"})
	for _, cause := range []Cause{DeadWorker, LostTask, SilentSession} {
		counters.WithLabelValues(string(cause))
	}
	return counters
}

// BecameLeader counts a change of leader.
func BecameLeader() { leaderChanges.Inc() }

// Rescued counts a repair.
func Rescued(cause Cause) { rescues.WithLabelValues(string(cause)).Inc() }

// QueueRebuilt counts a Redis that was found empty.
func QueueRebuilt() { queueRebuilds.Inc() }

// SetStalled sets the gauge that says whether delivery stands still.
func SetStalled(is bool) {
	if is {
		stalled.Set(1)
	} else {
		stalled.Set(0)
	}
}
