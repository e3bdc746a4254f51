# The failure rate climbs and falls in steps.
version: 1
rate: 25
latency: 50ms
phases:
  - duration: 30s
  - {duration: 20s, failure-rate: 15%}
  - {duration: 20s, failure-rate: 35%}
  - {duration: 20s, failure-rate: 65%}
  - {duration: 20s, failure-rate: 90%}
  - {duration: 20s, failure-rate: 65%}
  - {duration: 20s, failure-rate: 35%}
  - duration: 70s
