# The gateway of `breakerbox demo`, which adds the ports and the addresses of the services.
breakerbox:
  breakers:
    accounts: {preset: default}
    inventory: {preset: consecutive}
    orders: {window: 3s, cooldown: 3s}
    payments: {window: 20 calls, threshold: 0.3, cooldown: 8s}
    store: {preset: adaptive}
    shipping: {preset: hystrix}
  fallbacks:
    - path: /fallback/browsing
      content-type: application/json
      body: '{"results": []}'
  routes:
    - {id: accounts, uri: "lb://accounts", predicates: [Path=/accounts/**], filters: [CircuitBreaker, Hedge=100ms]}
    - {id: inventory, uri: "lb://inventory", predicates: [Path=/inventory/**], filters: [Retry=1, CircuitBreaker]}
    - {id: orders, uri: "lb://orders", predicates: [Path=/orders/**], filters: [CircuitBreaker]}
    - id: shipping
      uri: lb://shipping
      predicates: [Path=/shipping/**]
      filters:
        - name: RequestRateLimiter
          args: {key-resolver: route, redis-rate-limiter: {replenishRate: 30, burstCapacity: 30}}
        - CircuitBreaker
    - id: payments
      uri: lb://payments
      predicates: [Path=/payments/**]
      metadata: {response-timeout: 500}
      filters: [Bulkhead=10, CircuitBreaker]
    - id: checkout
      uri: lb://store
      predicates: [Path=/checkout/**]
      metadata: {response-timeout: 1s}
      filters: [Priority=critical, CircuitBreaker=store]
    - id: browsing
      uri: lb://store
      predicates: [Path=/browsing/**]
      metadata: {response-timeout: 1s}
      filters:
        - name: CircuitBreaker
          args: {name: store, fallbackUri: "forward:/fallback/browsing"}
