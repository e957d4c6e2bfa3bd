# Conditions with the keys that format version 2 adds. Every later release must read them.
# The clock stands at 2000-01-01T00:01:00Z, and the owner at generation 1.
- type: Bootstrapped
  status: "True"
  reason: Met
  message: "dial: Met [since=2000-01-01T00:00:00.000Z key=3bfc269594ef6492 once=true]"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:00:00Z"
- type: Settling
  status: "False"
  reason: Waiting
  message: "dial: Met; it must stay so for 5m0s [since=2000-01-01T00:00:00.000Z metSince=2000-01-01T00:00:00.000Z metBy=a2310222]"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:00:00Z"
- type: Stable
  status: "True"
  reason: Met
  message: "dial: Met [since=2000-01-01T00:00:00.000Z metSince=2000-01-01T00:00:00.000Z metBy=fd080890]"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:01:00Z"
- type: Throttled
  status: "False"
  reason: Waiting
  message: "dial: Pending [since=2000-01-01T00:00:00.000Z attempt=1 next=2000-01-01T00:10:00.000Z notBefore=2000-01-01T00:10:00.000Z]"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:00:00Z"
