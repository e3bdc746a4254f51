# The fleet's second gateway, behind TLS.
breakerbox:
  limits: {header-timeout: 2s}
  upstream.idle-timeout: 2s
  routes:
    - {id: behind-tls, uri: "http://STEADY", predicates: [Path=/**], filters: [CircuitBreaker]}
