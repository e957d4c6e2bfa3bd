---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tutorial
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
  - ""
  resources:
  - services
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - tutorial.kubewait.example
  resources:
  - sites
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - tutorial.kubewait.example
  resources:
  - sites/finalizers
  verbs:
  - update
- apiGroups:
  - tutorial.kubewait.example
  resources:
  - sites/status
  verbs:
  - patch
