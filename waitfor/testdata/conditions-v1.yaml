# Conditions as format version 1 stores them. Every later release must read them.
# The clock stands at 2000-01-01T00:01:00Z, and the owner at generation 1.
- type: Awaited
  status: "False"
  reason: Waiting
  message: "dial: Pending [since=2000-01-01T00:00:00.000Z]"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:00:00Z"
- type: Rescheduled
  status: "False"
  reason: Waiting
  message: "dial: Pending [since=2000-01-01T00:00:00.000Z attempt=2 next=2000-01-01T00:03:00.000Z key=3bfc269594ef6492]"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:00:00Z"
- type: Unchecked
  status: Unknown
  reason: CheckFailed
  message: "dial: refused [since=2000-01-01T00:00:00.000Z attempt=1 next=2000-01-01T01:00:00.000Z]"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:00:00Z"
- type: Late
  status: "False"
  reason: TimedOut
  message: "dial: Pending [since=2000-01-01T00:00:00.000Z]"
  observedGeneration: 1
  lastTransitionTime: "2000-01-01T00:00:00Z"
- type: Optional
  status: "False"
  reason: TimedOut
  message: "dial: Pending [since=2000-01-01T00:00:00.000Z released=true]"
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
