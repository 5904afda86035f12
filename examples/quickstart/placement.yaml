apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: dublin
  labels:
    region: eu
    cluster.open-cluster-management.io/clusterset: production
  annotations:
    berth.dev/inventory-only: "true"
spec:
  hubAcceptsClient: true
  taints:
    - key: maintenance
      effect: NoSelect
---
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: frankfurt
  labels:
    region: eu
    cluster.open-cluster-management.io/clusterset: production
  annotations:
    berth.dev/inventory-only: "true"
spec:
  hubAcceptsClient: true
---
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: paris
  labels:
    region: eu
    cluster.open-cluster-management.io/clusterset: production
  annotations:
    berth.dev/inventory-only: "true"
spec:
  hubAcceptsClient: true
---
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: virginia
  labels:
    region: us
    cluster.open-cluster-management.io/clusterset: production
  annotations:
    berth.dev/inventory-only: "true"
spec:
  hubAcceptsClient: true
---
apiVersion: cluster.open-cluster-management.io/v1beta2
kind: ManagedClusterSet
metadata:
  name: production
spec:
  clusterSelector:
    selectorType: ExclusiveClusterSetLabel
---
# Lets the Placements in shop choose from the set.
apiVersion: cluster.open-cluster-management.io/v1beta2
kind: ManagedClusterSetBinding
metadata:
  name: production
  namespace: shop
spec:
  clusterSet: production
---
# Two clusters in Europe. Try: berth explain placement/web -n shop
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata:
  name: web
  namespace: shop
spec:
  numberOfClusters: 2
  predicates:
    - requiredClusterSelector:
        labelSelector:
          matchLabels:
            region: eu
