package telemetry

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/wire"
)

// No label holds a tenant, an endpoint or a type: there is no bound to those.
var (
	eventsAccepted = promauto.NewCounter(prometheus.CounterOpts{
		Name: "recapito_events_accepted_total", Help: "Events committed by this process, without repeats of an idempotency key.",
	})
	deliveriesAccepted = promauto.NewCounter(prometheus.CounterOpts{
		Name: "recapito_deliveries_accepted_total", Help: "Deliveries committed with those events.",
	})
	deadLettersMade = promauto.NewCounter(prometheus.CounterOpts{
		Name: "recapito_dead_letters_total", Help: "Attempts of this worker that ended in the dead letter.",
	})
	publishToDelivery = promauto.NewHistogram(prometheus.HistogramOpts{
		Name: "recapito_publish_to_delivery_seconds", Help: "From a delivery's creation, or its deliverAt, to its success.",
		Buckets: []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 15, 60, 300, 3600, 86400},
	})
	attemptsByCode = newAttemptCounters()

	backlogDesc     = prometheus.NewDesc("recapito_backlog", "Unfinished deliveries in the database.", nil, nil)
	oldestDesc      = prometheus.NewDesc("recapito_backlog_oldest_age_seconds", "How long ago the oldest unfinished delivery was first due.", nil, nil)
	overdueDesc     = prometheus.NewDesc("recapito_backlog_overdue_seconds", "How long the most overdue delivery has been due.", nil, nil)
	failingDesc     = prometheus.NewDesc("recapito_endpoints_failing", "Endpoints that are on, and whose last attempt failed.", nil, nil)
	deadLettersDesc = prometheus.NewDesc("recapito_dead_letters", "Dead letters in the database, replayed or not.", nil, nil)
)

func newAttemptCounters() map[wire.ErrorCode]prometheus.Counter {
	attempts := promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "recapito_attempts_total", Help: "Attempts made by this worker: succeeded, or their error code in lower case.",
	}, []string{"outcome"})
	counters := map[wire.ErrorCode]prometheus.Counter{"": attempts.WithLabelValues("succeeded")}
	for _, code := range wire.ErrorCodes {
		if code != wire.Expired {
			counters[code] = attempts.WithLabelValues(strings.ToLower(string(code)))
		}
	}
	return counters
}

// Accepted counts a committed event.
func Accepted(deliveries int) {
	eventsAccepted.Inc()
	deliveriesAccepted.Add(float64(deliveries))
}

// ReadTotals reads the figures that the database holds for all processes.
type ReadTotals func(ctx context.Context, now time.Time) (protocol.Totals, error)

// Metrics serves the process's own metrics, and the database's if read is not nil.
func Metrics(read ReadTotals) http.Handler {
	database := prometheus.NewRegistry()
	if read != nil {
		database.MustRegister(totalsCollector{read})
	}
	return promhttp.HandlerFor(prometheus.Gatherers{prometheus.DefaultGatherer, database}, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

type totalsCollector struct{ read ReadTotals }

func (totalsCollector) Describe(out chan<- *prometheus.Desc) {
	out <- backlogDesc
	out <- oldestDesc
	out <- overdueDesc
	out <- failingDesc
	out <- deadLettersDesc
}

// Collect leaves the gauges out when the database does not answer, which an alert can see.
func (c totalsCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	totals, err := c.read(ctx, time.Now())
	if err != nil {
		slog.Warn("could not read the backlog for the metrics", "error", err)
		return
	}
	out <- prometheus.MustNewConstMetric(backlogDesc, prometheus.GaugeValue, float64(totals.Backlog))
	out <- prometheus.MustNewConstMetric(oldestDesc, prometheus.GaugeValue, totals.OldestAge.Seconds())
	out <- prometheus.MustNewConstMetric(overdueDesc, prometheus.GaugeValue, totals.MostOverdue.Seconds())
	out <- prometheus.MustNewConstMetric(failingDesc, prometheus.GaugeValue, float64(totals.FailingEndpoints))
	out <- prometheus.MustNewConstMetric(deadLettersDesc, prometheus.GaugeValue, float64(totals.DeadLetters))
}
