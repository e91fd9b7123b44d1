# Sample Prometheus rules. They expect the API processes and the workers to be scraped as the job "recapito".
groups:
  - name: recapito
    rules:
      - alert: RecapitoDown
        expr: up{job="recapito"} == 0
        for: 2m
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: RecapitoDatabaseUnreachable
        expr: absent(recapito_backlog)
        for: 2m
        annotations:
          summary: No API process can read the database, so publishes get 503.
      - alert: RecapitoStalled
        expr: max(recapito_delivery_stalled) == 1
        for: 1m
        annotations:
          summary: Due deliveries stand still. /readyz says why.
      - alert: RecapitoKeepsRepairing
        expr: sum(increase(recapito_rescues_total[15m])) + sum(increase(recapito_leader_changes_total[15m])) > 10
        annotations:
          summary: Over 10 rescues or changes of leader in 15 minutes. The logs say which connections fail.
      - alert: RecapitoNotDelivering
        expr: sum(rate(recapito_deliveries_accepted_total[5m])) > 0 unless sum(rate(recapito_attempts_total[5m])) > 0
        for: 5m
        annotations:
          summary: Events are accepted, but no attempt is made. Check the workers, Redis, and whether the queue is paused.
      - alert: RecapitoBacklogIsOld
        expr: max(recapito_backlog_overdue_seconds) > 900
        for: 10m
        annotations:
          summary: A delivery has been due for over 15 minutes. The console says why it waits.
      - alert: RecapitoManyEndpointsFail
        expr: max(recapito_endpoints_failing) > 2 * max(recapito_endpoints_failing offset 1h) + 10
        for: 5m
        annotations:
          summary: Far more endpoints fail than an hour ago. Check your own network, DNS and proxy.
      - alert: RecapitoDeadLetters
        expr: sum(increase(recapito_dead_letters_total[15m])) > 100
        annotations:
          summary: Over 100 deliveries ended in the dead letter in 15 minutes.
      - alert: RecapitoSlowDelivery
        expr: histogram_quantile(0.5, sum by (le) (rate(recapito_publish_to_delivery_seconds_bucket[10m]))) > 5
        for: 10m
        annotations:
          summary: Half of the deliveries take over 5 s from publish to success.
