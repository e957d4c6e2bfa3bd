---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quickstart
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  - secrets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - quickstart.kubewait.example
  resources:
  - apps
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - quickstart.kubewait.example
  resources:
  - apps/status
  verbs:
  - patch
