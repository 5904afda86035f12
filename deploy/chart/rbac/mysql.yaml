---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mysql
rules:
- apiGroups:
  - ps.percona.com
  resources:
  - perconaservermysqlbackups
  - perconaservermysqls
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ps.percona.com
  resources:
  - perconaservermysqlbackups/status
  - perconaservermysqls/status
  verbs:
  - update
