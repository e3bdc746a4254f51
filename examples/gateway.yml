breakerbox:
  admin.listen: 127.0.0.1:9090
  fallbacks:
    - {path: /no-orders, content-type: application/json, body: '{"orders": []}'}
  routes:
    - uri: http://127.0.0.1:9001
      predicates: [Path=/orders/**]
      filters:
        - name: CircuitBreaker
          args: {name: orders, fallbackUri: "forward:/no-orders"}
