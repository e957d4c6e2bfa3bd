- type: A
  status: "True"
  reason: Met
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:00:00Z"
  message: 'dial: Met [since=2000-01-01T00:00:00.000Z key=8254c329a92850f6 generation=1 notBefore=2000-01-01T00:00:20.000Z throttled=2000-01-01T00:00:00.000Z]'
