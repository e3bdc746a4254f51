# An outage of half an hour.
version: 1
rate: 40
latency: 30ms
phases:
  - duration: 1m
  - {duration: 30m, failure-rate: 100%}
  - duration: 2m
