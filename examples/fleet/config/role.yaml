---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleet
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
  - get
  - update
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - fleet.kubewait.example
  resources:
  - sites
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - fleet.kubewait.example
  resources:
  - sites/status
  verbs:
  - patch
