# Two calls in five fail for five minutes, which is just below the threshold.
version: 1
rate: 100
phases:
  - duration: 30s
  - {duration: 5m, failure-rate: 40%}
  - duration: 70s
