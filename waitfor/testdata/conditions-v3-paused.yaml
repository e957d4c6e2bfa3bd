# Paused conditions in format version 3. Every later release must read them.
# The owner was paused by its spec at 2000-01-01T00:01:00Z, which made generation 2.
- type: Bootstrapped
  status: "True"
  reason: Paused
  message: "the owner is paused: dial: Met [since=2000-01-01T00:00:00.000Z key=3bfc269594ef6492 generation=2 once=true paused=2000-01-01T00:01:00.000Z was=Met spec=e3b0c44298fc1c14.7db967b1]"
  observedGeneration: 2
  lastTransitionTime: "2000-01-01T00:00:00Z"
- type: Settling
  status: "False"
  reason: Paused
  message: "the owner is paused: dial: Met; it must stay so for 5m0s [since=2000-01-01T00:00:00.000Z generation=2 metSince=2000-01-01T00:00:00.000Z metBy=a2310222 paused=2000-01-01T00:01:00.000Z was=Waiting spec=e3b0c44298fc1c14.7db967b1]"
  observedGeneration: 2
  lastTransitionTime: "2000-01-01T00:00:00Z"
- type: Stable
  status: "True"
  reason: Paused
  message: "the owner is paused: dial: Met [since=2000-01-01T00:00:00.000Z generation=2 metSince=2000-01-01T00:00:00.000Z metBy=fd080890 paused=2000-01-01T00:01:00.000Z was=Met spec=e3b0c44298fc1c14.7db967b1]"
  observedGeneration: 2
  lastTransitionTime: "2000-01-01T00:01:00Z"
- type: Throttled
  status: "False"
  reason: Paused
  message: "the owner is paused: dial: Pending [since=2000-01-01T00:00:00.000Z attempt=1 next=2000-01-01T00:10:00.000Z generation=2 notBefore=2000-01-01T00:10:00.000Z paused=2000-01-01T00:01:00.000Z was=Waiting spec=e3b0c44298fc1c14.7db967b1]"
  observedGeneration: 2
  lastTransitionTime: "2000-01-01T00:00:00Z"
