# Good calls take two seconds, and failures come back at once.
version: 1
rate: 300
failure-rate: 5%
latency: 2s
failure-latency: 2ms
phases:
  - duration: 40s
  - {duration: 25s, failure-rate: 100%}
  - duration: 90s
