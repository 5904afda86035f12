---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: placement
rules:
- apiGroups:
  - cluster.open-cluster-management.io
  resources:
  - addonplacementscores
  - managedclustersetbindings
  - managedclustersets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - cluster.open-cluster-management.io
  resources:
  - managedclusters
  - placements
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - cluster.open-cluster-management.io
  resources:
  - managedclustersetbindings/status
  - managedclustersets/status
  - placementdecisions/status
  - placements/finalizers
  - placements/status
  verbs:
  - update
- apiGroups:
  - cluster.open-cluster-management.io
  resources:
  - placementdecisions
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
