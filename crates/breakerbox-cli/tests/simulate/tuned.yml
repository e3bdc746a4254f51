# Classic settings that are tuned to the built-in suite.
breakerbox:
  breakers:
    tuned:
      window: off
      consecutive-failures: 8
      cooldown: 1s
      half-open-max: 3
