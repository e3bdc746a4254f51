# Traffic grows tenfold, most of it fails, and it falls back.
version: 1
rate: 200
latency: 20ms
phases:
  - duration: 30s
  - {duration: 15s, rate: 2000, failure-rate: 85%, latency: 250ms}
  - duration: 70s
