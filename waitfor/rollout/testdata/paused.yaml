metadata:
  annotations:
    kubewait/turn: '{"apiVersion":"testbed.kubewait.example/v1","kind":"Owner","namespace":"shop","name":"a","uid":"uid-a","revision":"none"}'
  name: rollout
  namespace: ops
spec:
  acquireTime: "2000-01-01T00:00:00.000000Z"
  leaseDurationSeconds: 300
