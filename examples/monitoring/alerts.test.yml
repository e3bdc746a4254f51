# When each alert fires, and when it does not: `promtool test rules alerts.test.yml`.
# Samples are a minute apart, as by Prometheus's default, and rules are evaluated between them too.
rule_files: [alerts.yml]
evaluation_interval: 30s
tests:
  - name: an outage, one with so few calls that each is a probe, a blip, and an open circuit that is no longer called
    interval: 1m
    input_series:
      - {series: 'resilience4j_circuitbreaker_state{name="down",state="open"}', values: 0 1 0 1 0 1x25}
      - {series: 'resilience4j_circuitbreaker_state{name="down",state="half_open"}', values: 0 0 1 0 1 0x25}
      - {series: 'resilience4j_circuitbreaker_not_permitted_calls_total{name="down"}', values: 0+60x30}
      - {series: 'resilience4j_circuitbreaker_state{name="quiet",state="open"}', values: 0 1x29}
      - {series: 'resilience4j_circuitbreaker_calls_seconds_count{name="quiet",kind="failed"}', values: 0 5x9 6x9 7x9}
      - {series: 'resilience4j_circuitbreaker_state{name="blip",state="open"}', values: 0 1 0x28}
      - {series: 'resilience4j_circuitbreaker_not_permitted_calls_total{name="blip"}', values: 0 9x29}
      - {series: 'resilience4j_circuitbreaker_state{name="idle",state="open"}', values: 0 1x29}
      - {series: 'resilience4j_circuitbreaker_not_permitted_calls_total{name="idle"}', values: 0 9x29}
    alert_rule_test:
      - {alertname: CircuitOpen, eval_time: 1m30s}
      - alertname: CircuitOpen
        eval_time: 2m
        exp_alerts:
          - {exp_labels: {name: down, severity: critical}, exp_annotations: {summary: The circuit of down is open}}
          - {exp_labels: {name: quiet, severity: critical}, exp_annotations: {summary: The circuit of quiet is open}}
          - {exp_labels: {name: idle, severity: critical}, exp_annotations: {summary: The circuit of idle is open}}
      - alertname: CircuitOpen
        eval_time: 4m
        exp_alerts:
          - {exp_labels: {name: down, severity: critical}, exp_annotations: {summary: The circuit of down is open}}
          - {exp_labels: {name: quiet, severity: critical}, exp_annotations: {summary: The circuit of quiet is open}}
          - {exp_labels: {name: idle, severity: critical}, exp_annotations: {summary: The circuit of idle is open}}
      - alertname: CircuitOpen
        eval_time: 29m
        exp_alerts:
          - {exp_labels: {name: down, severity: critical}, exp_annotations: {summary: The circuit of down is open}}
          - {exp_labels: {name: quiet, severity: critical}, exp_annotations: {summary: The circuit of quiet is open}}

  - name: a circuit that is left forced open
    interval: 1m
    input_series:
      - {series: 'resilience4j_circuitbreaker_state{name="db",state="forced_open"}', values: 1x65 0}
    alert_rule_test:
      - {alertname: CircuitForcedOpen, eval_time: 59m}
      - alertname: CircuitForcedOpen
        eval_time: 61m
        exp_alerts:
          - {exp_labels: {name: db, severity: warning}, exp_annotations: {summary: The circuit of db has been forced open for an hour}}
      - {alertname: CircuitForcedOpen, eval_time: 66m}
      - {alertname: CircuitOpen, eval_time: 61m}

  # In each of these, `bad` is over the threshold for 20 minutes, `fine` is under it, and `burst` has one bad minute.
  - name: retries
    interval: 1m
    input_series:
      - {series: 'breakerbox_retry_gave_up_total{name="bad"}', values: 0+10x20 200x9}
      - {series: 'resilience4j_retry_calls_total{name="bad",kind="failed_with_retry"}', values: 0+10x20 200x9}
      - {series: 'resilience4j_retry_calls_total{name="bad",kind="successful_without_retry"}', values: 0+90x30}
      - {series: 'breakerbox_retry_gave_up_total{name="fine"}', values: 0+4x30}
      - {series: 'resilience4j_retry_calls_total{name="fine",kind="failed_with_retry"}', values: 0+4x30}
      - {series: 'resilience4j_retry_calls_total{name="fine",kind="successful_without_retry"}', values: 0+96x30}
      - {series: 'breakerbox_retry_gave_up_total{name="burst"}', values: 0 0 50 100x27}
      - {series: 'resilience4j_retry_calls_total{name="burst",kind="failed_with_retry"}', values: 0 0 50 100x27}
      - {series: 'resilience4j_retry_calls_total{name="burst",kind="successful_without_retry"}', values: 0+100x30}
    alert_rule_test:
      - {alertname: RetriesSpent, eval_time: 4m}
      - alertname: RetriesSpent
        eval_time: 7m
        exp_alerts:
          - {exp_labels: {name: bad, severity: warning}, exp_annotations: {summary: bad gives up on 10% of calls}}
      - {alertname: RetriesSpent, eval_time: 25m}

  - name: a bulkhead
    interval: 1m
    input_series:
      - {series: 'breakerbox_bulkhead_calls_total{name="bad",kind="rejected"}', values: 0+10x20 200x9}
      - {series: 'breakerbox_bulkhead_calls_total{name="bad",kind="permitted"}', values: 0+90x30}
      - {series: 'breakerbox_bulkhead_calls_total{name="fine",kind="rejected"}', values: 0+4x30}
      - {series: 'breakerbox_bulkhead_calls_total{name="fine",kind="permitted"}', values: 0+96x30}
      - {series: 'breakerbox_bulkhead_calls_total{name="burst",kind="rejected"}', values: 0 0 50 100x27}
      - {series: 'breakerbox_bulkhead_calls_total{name="burst",kind="permitted"}', values: 0+100x30}
    alert_rule_test:
      - {alertname: BulkheadFull, eval_time: 4m}
      - alertname: BulkheadFull
        eval_time: 7m
        exp_alerts:
          - {exp_labels: {name: bad, severity: warning}, exp_annotations: {summary: The bulkhead bad refuses 10% of calls}}
      - {alertname: BulkheadFull, eval_time: 25m}

  - name: a rate limiter
    interval: 1m
    input_series:
      - {series: 'breakerbox_ratelimiter_calls_total{name="bad",kind="rejected"}', values: 0+30x20 600x9}
      - {series: 'breakerbox_ratelimiter_calls_total{name="bad",kind="permitted"}', values: 0+70x30}
      - {series: 'breakerbox_ratelimiter_calls_total{name="fine",kind="rejected"}', values: 0+4x30}
      - {series: 'breakerbox_ratelimiter_calls_total{name="fine",kind="permitted"}', values: 0+96x30}
      - {series: 'breakerbox_ratelimiter_calls_total{name="burst",kind="rejected"}', values: 0 0 50 100x27}
      - {series: 'breakerbox_ratelimiter_calls_total{name="burst",kind="permitted"}', values: 0+100x30}
    alert_rule_test:
      - {alertname: RateLimited, eval_time: 14m}
      - alertname: RateLimited
        eval_time: 17m
        exp_alerts:
          - {exp_labels: {name: bad, severity: info}, exp_annotations: {summary: The rate limiter bad refuses 30% of calls}}
      - {alertname: RateLimited, eval_time: 25m}

  - name: timeouts
    interval: 1m
    input_series:
      - {series: 'resilience4j_timelimiter_calls_total{name="bad",kind="timeout"}', values: 0+10x20 200x9}
      - {series: 'resilience4j_timelimiter_calls_total{name="bad",kind="successful"}', values: 0+90x30}
      - {series: 'resilience4j_timelimiter_calls_total{name="fine",kind="timeout"}', values: 0+4x30}
      - {series: 'resilience4j_timelimiter_calls_total{name="fine",kind="successful"}', values: 0+96x30}
      - {series: 'resilience4j_timelimiter_calls_total{name="burst",kind="timeout"}', values: 0 0 50 100x27}
      - {series: 'resilience4j_timelimiter_calls_total{name="burst",kind="successful"}', values: 0+100x30}
    alert_rule_test:
      - {alertname: CallsTimingOut, eval_time: 4m}
      - alertname: CallsTimingOut
        eval_time: 7m
        exp_alerts:
          - {exp_labels: {name: bad, severity: warning}, exp_annotations: {summary: 10% of calls to bad time out}}
      - {alertname: CallsTimingOut, eval_time: 25m}

  - name: deadlines
    interval: 1m
    input_series:
      - {series: 'breakerbox_deadline_calls_total{name="bad",kind="timeout"}', values: 0+10x20 200x9}
      - {series: 'breakerbox_deadline_calls_total{name="bad",kind="successful"}', values: 0+90x30}
      - {series: 'breakerbox_deadline_calls_total{name="fine",kind="timeout"}', values: 0+4x30}
      - {series: 'breakerbox_deadline_calls_total{name="fine",kind="successful"}', values: 0+96x30}
      - {series: 'breakerbox_deadline_calls_total{name="burst",kind="timeout"}', values: 0 0 50 100x27}
      - {series: 'breakerbox_deadline_calls_total{name="burst",kind="successful"}', values: 0+100x30}
    alert_rule_test:
      - {alertname: DeadlinesPassing, eval_time: 4m}
      - alertname: DeadlinesPassing
        eval_time: 7m
        exp_alerts:
          - {exp_labels: {name: bad, severity: warning}, exp_annotations: {summary: 10% of calls to bad pass their deadline}}
      - {alertname: DeadlinesPassing, eval_time: 25m}

  - name: a budget
    interval: 1m
    input_series:
      - {series: 'breakerbox_budget_attempts_total{name="bad",kind="rejected"}', values: 0+10x20 200x9}
      - {series: 'breakerbox_budget_attempts_total{name="fine",kind="permitted"}', values: 0+10x30}
      - {series: 'breakerbox_budget_attempts_total{name="burst",kind="rejected"}', values: 0 0 50 100x27}
    alert_rule_test:
      - {alertname: RetryBudgetSpent, eval_time: 4m}
      - alertname: RetryBudgetSpent
        eval_time: 7m
        exp_alerts:
          - {exp_labels: {name: bad, severity: warning}, exp_annotations: {summary: The budget of bad refuses retries or backups}}
      - {alertname: RetryBudgetSpent, eval_time: 25m}

  - name: a configuration that is mended after an hour
    interval: 1m
    input_series:
      - {series: 'breakerbox_gateway_last_reload_rejected{instance="a"}', values: 0 1x59 0}
    alert_rule_test:
      - {alertname: GatewayReloadRejected, eval_time: 0m}
      - alertname: GatewayReloadRejected
        eval_time: 59m
        exp_alerts:
          - {exp_labels: {instance: a, severity: warning}, exp_annotations: {summary: "a refused a new configuration, and kept the previous configuration"}}
      - {alertname: GatewayReloadRejected, eval_time: 61m}
