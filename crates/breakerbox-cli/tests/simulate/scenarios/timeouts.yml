# Calls run into a timeout of ten seconds.
version: 1
rate: 50
latency: 80ms
phases:
  - duration: 30s
  - {duration: 95s, failure-rate: 100%, failure-latency: 10s}
  - duration: 90s
