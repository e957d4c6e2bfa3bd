# Objects as an API server returns them, less managedFields, which would only add
# to the cost of kstatus's conversion. The name says whether each is ready.
- apiVersion: apps/v1
  kind: Deployment
  metadata: &metadata
    name: ready
    namespace: shop
    uid: 6f1c1b0e-52f4-4a53-9d0b-0c1d2e3f4a5b
    resourceVersion: "48211"
    generation: 2
    creationTimestamp: "2026-01-02T15:04:05Z"
    labels: &labels {app.kubernetes.io/name: web}
  spec: &deployment
    replicas: 3
    progressDeadlineSeconds: 600
    revisionHistoryLimit: 10
    selector: &selector {matchLabels: *labels}
    strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}
    template: &template
      metadata: {labels: *labels}
      spec: &pod
        containers:
          - name: web
            image: web:1.4.2
            imagePullPolicy: IfNotPresent
            ports: [{containerPort: 8080, protocol: TCP}]
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
        dnsPolicy: ClusterFirst
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
  status:
    observedGeneration: 2
    replicas: 3
    updatedReplicas: 3
    readyReplicas: 3
    availableReplicas: 3
    conditions:
      - &available {type: Available, status: "True", reason: MinimumReplicasAvailable, message: Deployment has minimum availability., lastTransitionTime: &at "2026-01-02T15:04:09Z", lastUpdateTime: *at}
      - {type: Progressing, status: "True", reason: NewReplicaSetAvailable, message: ReplicaSet "web-7d9c" has successfully progressed., lastTransitionTime: *at, lastUpdateTime: *at}
- apiVersion: apps/v1
  kind: Deployment
  metadata: &unready {<<: *metadata, name: unready}
  spec: *deployment
  status:
    observedGeneration: 2
    replicas: 4
    updatedReplicas: 1
    readyReplicas: 3
    availableReplicas: 3
    conditions:
      - *available
      - {type: Progressing, status: "True", reason: ReplicaSetUpdated, message: ReplicaSet "web-7d9c" is progressing., lastTransitionTime: *at, lastUpdateTime: *at}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: *metadata
  spec: &statefulset
    replicas: 3
    serviceName: web
    podManagementPolicy: OrderedReady
    selector: *selector
    updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 0}}
    template: *template
  status: &replicas {observedGeneration: 2, replicas: 3, currentReplicas: 3, updatedReplicas: 3, readyReplicas: 3, availableReplicas: 3, currentRevision: web-5b8f, updateRevision: web-5b8f}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: *unready
  spec: *statefulset
  status: {<<: *replicas, readyReplicas: 1, availableReplicas: 1}
- apiVersion: batch/v1
  kind: Job
  metadata: *metadata
  spec:
    completions: 1
    parallelism: 1
    backoffLimit: 6
    template: {spec: {<<: *pod, restartPolicy: Never}}
  status:
    startTime: *at
    completionTime: *at
    succeeded: 1
    conditions:
      - {type: SuccessCriteriaMet, status: "True", reason: CompletionsReached, lastTransitionTime: *at}
      - {type: Complete, status: "True", reason: CompletionsReached, lastTransitionTime: *at}
- apiVersion: v1
  kind: Pod
  metadata: *metadata
  spec: *pod
  status:
    phase: Running
    conditions:
      - &initialized {type: Initialized, status: "True", lastTransitionTime: *at}
      - {type: Ready, status: "True", lastTransitionTime: *at}
      - {type: ContainersReady, status: "True", lastTransitionTime: *at}
      - &scheduled {type: PodScheduled, status: "True", lastTransitionTime: *at}
    containerStatuses:
      - &container {name: web, image: "web:1.4.2", imageID: "", ready: true, started: true, restartCount: 0, state: {running: {startedAt: *at}}}
- apiVersion: v1
  kind: Pod
  metadata: *unready
  spec: *pod
  status:
    phase: Running
    conditions:
      - *initialized
      - {type: Ready, status: "False", reason: ContainersNotReady, message: "containers with unready status: [web]", lastTransitionTime: *at}
      - {type: ContainersReady, status: "False", reason: ContainersNotReady, message: "containers with unready status: [web]", lastTransitionTime: *at}
      - *scheduled
    containerStatuses: [{<<: *container, ready: false}]
- apiVersion: v1
  kind: Service
  metadata: *metadata
  spec: {type: ClusterIP, clusterIP: 10.0.0.12, selector: *labels, ports: [{port: 80, targetPort: 8080, protocol: TCP}]}
  status: {loadBalancer: {}}
- apiVersion: testbed.kubewait.example/v1
  kind: Owner
  metadata: *metadata
  spec: {target: db}
  status:
    observedGeneration: 2
    conditions:
      - {type: Ready, status: "True", reason: Succeeded, message: Applied revision 12, observedGeneration: 2, lastTransitionTime: *at}
- apiVersion: testbed.kubewait.example/v1
  kind: Owner
  metadata: *unready
  spec: {target: db}
  status:
    observedGeneration: 2
    conditions:
      - {type: Reconciling, status: "True", reason: Progressing, message: Applying revision 13, observedGeneration: 2, lastTransitionTime: *at}
      - {type: Ready, status: "False", reason: Progressing, message: Applying revision 13, observedGeneration: 2, lastTransitionTime: *at}
