---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gslb
rules:
- apiGroups:
  - ""
  resourceNames:
  - berth-peer-keys
  resources:
  - secrets
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - berth.dev
  resources:
  - hubrestores
  verbs:
  - get
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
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
  - externaldns.k8s.io
  resources:
  - dnsendpoints
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - update
  - watch
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - gateways
  - grpcroutes
  - httproutes
  - referencegrants
  - tcproutes
  - tlsroutes
  - udproutes
  verbs:
  - list
  - watch
- apiGroups:
  - k8gb.absa.oss
  - k8gb.io
  - ohmyglb.absa.oss
  resources:
  - gslbs/finalizers
  - gslbs/status
  verbs:
  - update
- apiGroups:
  - k8gb.absa.oss
  - ohmyglb.absa.oss
  resources:
  - gslbs
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - k8gb.io
  resources:
  - gslbs
  verbs:
  - create
  - get
  - list
  - patch
  - update
  - watch
- apiGroups:
  - k8gb.io
  resources:
  - zonedelegations
  verbs:
  - create
  - get
  - list
  - patch
  - watch
- apiGroups:
  - k8gb.io
  resources:
  - zonedelegations/status
  verbs:
  - update
- apiGroups:
  - networking.istio.io
  resources:
  - gateways
  - virtualservices
  verbs:
  - list
  - watch
- apiGroups:
  - networking.k8s.io
  resources:
  - ingresses
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - update
  - watch
- apiGroups:
  - networking.k8s.io
  resources:
  - ingresses/finalizers
  verbs:
  - update
