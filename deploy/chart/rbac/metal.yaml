---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: metal
rules:
- apiGroups:
  - berth.dev
  resources:
  - hubrestores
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
  - patch
- apiGroups:
  - metal.ironcore.dev
  resources:
  - bmcs
  verbs:
  - create
  - get
  - list
  - patch
  - watch
- apiGroups:
  - metal.ironcore.dev
  resources:
  - bmcs/status
  - endpoints/finalizers
  - endpoints/status
  - serverbootconfigurations/status
  - serverclaims/finalizers
  - serverclaims/status
  - serverreadinessrules/status
  - servers/status
  verbs:
  - update
- apiGroups:
  - metal.ironcore.dev
  resources:
  - bmcsecrets
  verbs:
  - create
  - get
  - list
  - watch
- apiGroups:
  - metal.ironcore.dev
  resources:
  - endpoints
  - serverreadinessrules
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - metal.ironcore.dev
  resources:
  - serverbootconfigurations
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - metal.ironcore.dev
  resources:
  - serverclaims
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - metal.ironcore.dev
  resources:
  - servers
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
