# One call a second, and an outage of five minutes.
version: 1
rate: 1
phases:
  - duration: 5m
  - {duration: 5m, failure-rate: 100%}
  - duration: 5m
