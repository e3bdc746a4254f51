shop:
  wait: 4s
  common: &common
    minimumNumberOfCalls: 5
server.port: ${PORT:8443}
spring:
  profiles.active: dev
  cloud.discovery.client.simple.instances.stock:
    - uri: http://127.0.0.1:9003
    - {host: localhost, port: 9004}
  cloud.gateway:
    trusted-proxies: 10\.0\.0\.\d+
    httpclient.response-timeout: 2s
    default-filters:
      - DedupeResponseHeader=Vary Origin, RETAIN_UNIQUE
    routes:
      - id: orders
        uri: lb://orders
        order: 1
        predicates:
          - Path=/orders/{id:\d+}/{*rest},/o?d/*.json
          - Host={region}.shop.**
          - Method=GET,POST
        filters:
          - RewritePath=/orders/(?<tail>.*), /v2/$\{tail}
          - PrefixPath=/{region}
          - AddRequestHeader=X-Order, {id}
          - Retry=2,BAD_GATEWAY,GET,10ms,50ms
          - name: CircuitBreaker
            args:
              name: orders
              fallbackUri: forward:/sorry/{id}
              statusCodes: [500, BAD_GATEWAY]
      - id: stock
        uri: lb://stock
        predicates: Path=/orders/{sku}/**, Query=at,\d+
        metadata.connect-timeout: 500
        filters:
          - SetPath=/stock/{sku}
          - Hystrix=stock
          - RequestSize=5MB
          - SetStatus=202
          - name: RequestRateLimiter
            args:
              key-resolver: "#{@byUser}"
              redis-rate-limiter.replenishRate: 10
              redis-rate-limiter.burstCapacity: 20
resilience4j:
  circuitbreaker:
    configs.default:
      <<: *common
      slidingWindowType: TIME_BASED
      slidingWindowSize: 30
    instances.orders:
      baseConfig: default
      failureRateThreshold: 12.5
      waitDurationInOpenState: ${shop.wait}
      enableExponentialBackoff: true
      exponentialBackoffMultiplier: 2
  timelimiter.instances.orders.timeoutDuration: PT3S
  ratelimiter.instances.orders:
    limitForPeriod: 100
    limitRefreshPeriod: 1s
breakerbox:
  admin.listen: 127.0.0.1:9090
  fleet.url: redis://127.0.0.1:6379
  limits.replay-total: 8MB
  services.orders: [http://127.0.0.1:9001, "https://[::1]:9002"]
  key-resolvers.byUser: header:X-User
  fallbacks:
    - path: /sorry/**
      body: '{"orders": []}'
  breakers.search:
    preset: adaptive
    window: 20s in 4 buckets
    cooldown.max: 9s
---
spring.config.activate.on-profile: dev & !(ci | eu)
breakerbox.breakers.search.threshold: 40%
