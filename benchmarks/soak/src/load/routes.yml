# Words in capitals are filled in by the soak. Times are short, so that each passes often.
breakerbox:
  access-log: true
  limits: {header-timeout: 2s, body-timeout: 2s, idle-timeout: 4s}
  upstream:
    response-timeout: RESPONSE_TIMEOUT
    idle-timeout: 2s
    dns-refresh: 200ms
    instance-breaker: {consecutive-failures: 3, cooldown: 500ms}
  registry.defaults: {window: 1s, min-requests: 5, cooldown: 500ms}
  trusted-proxies: [127.0.0.1]
  jwt:
    jwk-set-uri: http://STEADY/keys
    jws-algorithms: [EdDSA]
    audiences: AUDIENCES
    clock-skew: 0s
    public-paths: ["/*", /shop/**, /scarce/**]
  cors:
    allowed-origins: [ORIGINS]
    allowed-headers: [Authorization]
  breakers:
    errors: {consecutive-failures: 3}
    unsupported: {consecutive-failures: 3}
    uploads: {consecutive-failures: 3}
    downloads: {consecutive-failures: 3}
    cookies: {consecutive-failures: 3}
    shop: {consecutive-failures: 3}
    deadlines: {consecutive-failures: 3}
  services:
    both: ["http://FIRST", "http://SECOND"]
  fallbacks:
    - {path: /sorry, headers: {x-fixed: "yes"}, body: Sorry.}
  default-filters: ["SetResponseHeader=x-generation,GENERATION"]
  routes:
    - {id: steady, uri: "http://STEADY", predicates: [Path=/steady], filters: [CircuitBreaker], metadata.response-timeout: 10s}
    - {id: steady-h2, uri: "h2c://STEADY", predicates: [Path=/steady-h2], filters: [CircuitBreaker], metadata.response-timeout: 10s}
    - {id: errors, uri: "http://STEADY", predicates: [Path=/errors], filters: [CircuitBreaker], metadata.response-timeout: 10s}
    - {id: unsupported, uri: "http://STEADY", predicates: [Path=/unsupported], filters: [CircuitBreaker], metadata.response-timeout: 10s}
    - {id: uploads, uri: "http://STEADY", predicates: [Path=/uploads], filters: [CircuitBreaker], metadata.response-timeout: 10s}
    - {id: downloads, uri: "http://STEADY", predicates: [Path=/downloads], filters: [CircuitBreaker], metadata.response-timeout: 10s}
    - {id: cookies, uri: "h2c://STEADY", predicates: [Path=/cookies], filters: [CircuitBreaker], metadata.response-timeout: 10s}
    - {id: deadlines, uri: "h2c://STEADY", predicates: [Path=/deadlines], filters: [CircuitBreaker], metadata.response-timeout: 10s}
    - {id: tls, uri: "https://localhost:PEER", predicates: [Path=/tls], filters: [CircuitBreaker], metadata.response-timeout: 10s}
    - {id: spare, uri: "http://STEADY", predicates: [Path=/spare], filters: [FallbackHeaders], metadata.response-timeout: 10s}
    - {id: bulkhead, uri: "http://STEADY", predicates: [Path=/bulkhead], filters: ["Bulkhead=SLOTS,10ms"], metadata.response-timeout: 10s}
    - id: limited
      uri: http://STEADY
      predicates: [Path=/limited]
      filters: [{name: RequestRateLimiter, args: {redis-rate-limiter.replenishRate: 50}}]
      metadata.response-timeout: 10s
    - id: private
      uri: http://STEADY
      predicates: [Path=/private/**]
      filters: [RequireScope=orders, "ClaimToHeader=sub,x-user", CircuitBreaker]
      metadata.response-timeout: 10s
    - {id: moving, uri: "http://MOVING", predicates: [Path=/moving], filters: [CircuitBreaker], metadata.response-timeout: 10s}
    - id: shop
      uri: http://STEADY
      predicates: [Path=/shop/**]
      filters: [{name: CircuitBreaker, args: {isolateEndpoints: ISOLATES}}]
      metadata.response-timeout: 10s
    - id: checkout
      uri: h2c://SCARCE
      predicates: [Path=/scarce/checkout]
      filters: [Priority=LEVEL, {name: Bulkhead, args: {name: scarce, adaptive: true}}]
      metadata.response-timeout: 10s
    - id: browsing
      uri: h2c://SCARCE
      predicates: [Path=/scarce/browsing]
      filters: [{name: Bulkhead, args: {name: scarce, adaptive: true}}]
      metadata.response-timeout: 5s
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
