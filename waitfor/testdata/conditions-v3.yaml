# Conditions in format version 3. Every later release must read them.
# The clock stands at 2000-01-01T00:01:00Z, and the owner at generation 1.
- type: Awaited
  status: "False"
  reason: Waiting
  message: "dial: Pending [since=2000-01-01T00:00:00.000Z generation=1]"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:00:00Z"
- type: Rescheduled
  status: "False"
  reason: Waiting
  message: "dial: Pending [since=2000-01-01T00:00:00.000Z attempt=2 next=2000-01-01T00:03:00.000Z key=3bfc269594ef6492 generation=1]"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:00:00Z"
- type: Unchecked
  status: Unknown
  reason: CheckFailed
  message: "dial: refused [since=2000-01-01T00:00:00.000Z attempt=1 next=2000-01-01T01:00:00.000Z generation=1]"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:00:00Z"
- type: Late
  status: "False"
  reason: TimedOut
  message: "dial: Pending [since=2000-01-01T00:00:00.000Z generation=1]"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:00:00Z"
- type: Optional
  status: "False"
  reason: TimedOut
  message: "dial: Pending [since=2000-01-01T00:00:00.000Z released=true generation=1]"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:00:00Z"
- type: Broken
  status: "False"
  reason: Failed
  message: "dial: Failed"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:00:00Z"
- type: Done
  status: "True"
  reason: Met
  message: "dial: Met"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:00:00Z"
- type: Bootstrapped
  status: "True"
  reason: Met
  message: "dial: Met [since=2000-01-01T00:00:00.000Z key=3bfc269594ef6492 generation=1 once=true]"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:00:00Z"
- type: Settling
  status: "False"
  reason: Waiting
  message: "dial: Met; it must stay so for 5m0s [since=2000-01-01T00:00:00.000Z generation=1 metSince=2000-01-01T00:00:00.000Z metBy=a2310222]"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:00:00Z"
- type: Stable
  status: "True"
  reason: Met
  message: "dial: Met [since=2000-01-01T00:00:00.000Z generation=1 metSince=2000-01-01T00:00:00.000Z metBy=fd080890]"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:01:00Z"
- type: Throttled
  status: "False"
  reason: Waiting
  message: "dial: Pending [since=2000-01-01T00:00:00.000Z attempt=1 next=2000-01-01T00:10:00.000Z generation=1 notBefore=2000-01-01T00:10:00.000Z]"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:00:00Z"
- type: SinceCreation
  status: "False"
  reason: Waiting
  message: "quota: 3 of 5 [since=1999-12-31T23:30:00.000Z attempt=1 next=2000-01-01T01:00:00.000Z generation=1 from=1999-12-31T23:30:00.000Z verdict=Pending:Over+%5Bquota%5D]"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:00:00Z"
