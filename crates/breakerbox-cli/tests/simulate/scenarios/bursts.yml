# Every two seconds, all calls fail for 20 ms.
version: 1
rate: 1000
phases:
  - repeat: 50
    phases:
      - duration: 1980ms
      - {duration: 20ms, failure-rate: 100%}
