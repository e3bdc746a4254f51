# Prometheus alert rules for breakerbox. List this file under `rule_files`, and fit the thresholds to your traffic.
#
# Most rates cover 3 minutes, which is enough if you scrape at least once a minute. A burst of one minute stays in such a
# rate for 4 minutes. Their alerts wait for 5 minutes or more, so a burst of that length raises no alert.
groups:
  - name: breakerbox
    rules:
      # In an outage, a circuit alternates between open and half-open. A circuit that gets no calls stays open even after
      # the dependency has recovered, so the alert also requires recent refused or failed calls.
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
        annotations: {summary: "The budget of {{ $labels.name }} refuses retries or backups"}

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

      # An attempt that the deadline cancels does not count as a timeout, so CallsTimingOut does not cover this case.
      - alert: DeadlinesPassing
        expr: >-
          sum by (job, name) (rate(breakerbox_deadline_calls_total{kind="timeout"}[3m]))
          / sum by (job, name) (rate(breakerbox_deadline_calls_total[3m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.name }} pass their deadline"}

      # This alert lasts until a reload is applied, since a restart might fail on the same files.
      - alert: GatewayReloadRejected
        expr: breakerbox_gateway_last_reload_rejected > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} refused a new configuration, and kept the previous configuration"}
