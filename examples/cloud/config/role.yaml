---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cloud
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - cloud.kubewait.example
  resources:
  - shops
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - cloud.kubewait.example
  resources:
  - shops/finalizers
  verbs:
  - update
- apiGroups:
  - cloud.kubewait.example
  resources:
  - shops/status
  verbs:
  - patch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
