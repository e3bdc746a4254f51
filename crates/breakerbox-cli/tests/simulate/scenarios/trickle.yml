# A call every ten seconds, and an outage of twenty minutes.
version: 1
rate: 0.1
phases:
  - duration: 20m
  - {duration: 20m, failure-rate: 100%}
  - duration: 20m
