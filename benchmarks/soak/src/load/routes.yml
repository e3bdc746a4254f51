# Words in capitals are filled in by the soak. Times are short, so that each passes often.
breakerbox:
  access-log: true
  limits: {header-timeout: 2s, body-timeout: 2s, idle-timeout: 4s}
  upstream:
    response-timeout: RESPONSE_TIMEOUT
    idle-timeout: 2s
    instance-breaker: {consecutive-failures: 3, cooldown: 500ms}
  registry.defaults: {window: 1s, min-requests: 5, cooldown: 500ms}
  services:
    both: ["http://FIRST", "http://SECOND"]
  fallbacks:
    - {path: /sorry, headers: {x-fixed: "yes"}, body: Sorry.}
  default-filters: ["SetResponseHeader=x-generation,GENERATION"]
  routes:
    - {id: steady, uri: "http://STEADY", predicates: [Path=/steady], filters: [CircuitBreaker], metadata.response-timeout: 10s}
    - {id: steady-h2, uri: "h2c://STEADY", predicates: [Path=/steady-h2], filters: [CircuitBreaker], metadata.response-timeout: 10s}
    - {id: spare, uri: "http://STEADY", predicates: [Path=/spare], filters: [FallbackHeaders], metadata.response-timeout: 10s}
    - {id: bulkhead, uri: "http://STEADY", predicates: [Path=/bulkhead], filters: ["Bulkhead=SLOTS,10ms"], metadata.response-timeout: 10s}
    - id: limited
      uri: http://STEADY
      predicates: [Path=/limited]
      filters: [{name: RequestRateLimiter, args: {redis-rate-limiter.replenishRate: 50}}]
      metadata.response-timeout: 10s
    - {id: flaky, uri: "http://FIRST", predicates: [Path=/flaky], filters: [CircuitBreaker]}
    - {id: flaky-h2, uri: "h2c://SECOND", predicates: [Path=/flaky-h2], filters: [CircuitBreaker]}
    - {id: hedge, uri: "lb://both", predicates: [Path=/hedge], filters: [CircuitBreaker, Hedge=20ms]}
    - id: retry
      uri: lb://both
      predicates: [Path=/retry]
      filters: [CircuitBreaker, {name: Retry, args: {retries: 2, methods: "GET,POST", backoff.firstBackoff: 5ms}}]
    - id: fallback
      uri: http://FIRST
      predicates: [Path=/fallback]
      filters: [{name: CircuitBreaker, args: {fallbackUri: "forward:/spare"}}]
    - id: fixed
      uri: http://SECOND
      predicates: [Path=/fixed]
      filters: [{name: CircuitBreaker, args: {fallbackUri: "forward:/sorry"}}]
