# Prometheus alert rules for breakerbox. List this file under `rule_files`, and fit the thresholds to your traffic.
#
# A rate over 3 minutes has samples enough if you scrape at least once a minute. It is shorter than the `for`, so that
# a burst of up to a minute, which stays in the rate for 4, raises no alert.
groups:
  - name: breakerbox
    rules:
      # In an outage the state alternates between the two. With no calls it stays as it is, however well the dependency.
      - alert: CircuitOpen
        expr: >-
          max by (job, name) (
            resilience4j_circuitbreaker_state{state=~"open|half_open"}
            and on (job, instance, name) (
              rate(resilience4j_circuitbreaker_not_permitted_calls_total[15m]) > 0
              or rate(resilience4j_circuitbreaker_calls_seconds_count{kind="failed"}[15m]) > 0
            )
          ) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The circuit of {{ $labels.name }} is open"}

      - alert: CircuitForcedOpen
        expr: max by (job, name) (resilience4j_circuitbreaker_state{state="forced_open"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "The circuit of {{ $labels.name }} has been forced open for an hour"}

      - alert: RetriesSpent
        expr: >-
          sum by (job, name) (rate(breakerbox_retry_gave_up_total[3m]))
          / sum by (job, name) (rate(resilience4j_retry_calls_total[3m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.name }} gives up on {{ $value | humanizePercentage }} of calls"}

      - alert: RetryBudgetSpent
        expr: sum by (job, name) (rate(breakerbox_budget_attempts_total{kind="rejected"}[3m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The budget of {{ $labels.name }} is holding back retries or backups"}

      - alert: BulkheadFull
        expr: >-
          sum by (job, name) (rate(breakerbox_bulkhead_calls_total{kind="rejected"}[3m]))
          / sum by (job, name) (rate(breakerbox_bulkhead_calls_total[3m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The bulkhead {{ $labels.name }} refuses {{ $value | humanizePercentage }} of calls"}

      - alert: RateLimited
        expr: >-
          sum by (job, name) (rate(breakerbox_ratelimiter_calls_total{kind="rejected"}[3m]))
          / sum by (job, name) (rate(breakerbox_ratelimiter_calls_total[3m])) > 0.25
        for: 15m
        labels: {severity: info}
        annotations: {summary: "The rate limiter {{ $labels.name }} refuses {{ $value | humanizePercentage }} of calls"}

      - alert: CallsTimingOut
        expr: >-
          sum by (job, name) (rate(resilience4j_timelimiter_calls_total{kind="timeout"}[3m]))
          / sum by (job, name) (rate(resilience4j_timelimiter_calls_total[3m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.name }} time out"}

      # An attempt that the deadline cuts off is no timeout.
      - alert: DeadlinesPassing
        expr: >-
          sum by (job, name) (rate(breakerbox_deadline_calls_total{kind="timeout"}[3m]))
          / sum by (job, name) (rate(breakerbox_deadline_calls_total[3m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.name }} pass their deadline"}

      # It lasts until a reload is applied, since a restart might fail on the same files.
      - alert: GatewayReloadRejected
        expr: breakerbox_gateway_last_reload_rejected > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} refused a new configuration, and kept the one before"}
