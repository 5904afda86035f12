apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: cluster.open-cluster-management.io/v1beta2
kind: ManagedClusterSetBinding
metadata: {name: default, namespace: shop}
spec: {clusterSet: default}
---
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata: {name: everywhere, namespace: shop}
spec: {}
---
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata: {name: one-site, namespace: shop}
spec: {numberOfClusters: 1}
---
apiVersion: work.open-cluster-management.io/v1alpha1
kind: ManifestWorkReplicaSet
metadata: {name: storefront, namespace: shop}
spec:
  placementRefs:
    - name: everywhere
      rolloutStrategy: {type: Progressive, progressive: {maxConcurrency: 1, minSuccessTime: 2s}}
  manifestWorkTemplate:
    workload:
      manifests:
        - apiVersion: apps/v1
          kind: Deployment
          metadata: {name: storefront, namespace: default}
          spec:
            selector: {matchLabels: {app: storefront}}
            template:
              metadata: {labels: {app: storefront}}
              spec: {containers: [{name: web, image: "storefront:VERSION"}]}
        - apiVersion: v1
          kind: Service
          metadata: {name: storefront, namespace: default}
          spec: {ports: [{name: http, port: 80}]}
        - apiVersion: k8gb.io/v1beta1
          kind: Gslb
          metadata:
            name: storefront
            namespace: default
            annotations: {k8gb.io/exposed-ip-addresses: "${berth.cluster.labels.address}"}
          spec:
            strategy: {type: roundRobin, dnsTtlSeconds: 5, weight: {eu: 70, us: 30}}
            ingress:
              rules:
                - host: shop.cloud.example.com
                  http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: storefront, port: {name: http}}}}]}
---
apiVersion: work.open-cluster-management.io/v1alpha1
kind: ManifestWorkReplicaSet
metadata: {name: invoices, namespace: shop}
spec:
  placementRefs: [{name: one-site}]
  manifestWorkTemplate:
    workload:
      manifests:
        - apiVersion: apps/v1
          kind: Deployment
          metadata: {name: invoices, namespace: default}
          spec:
            selector: {matchLabels: {app: invoices}}
            template:
              metadata: {labels: {app: invoices}}
              spec: {containers: [{name: worker, image: "invoices:1"}]}
---
apiVersion: metal.ironcore.dev/v1alpha1
kind: ServerClaim
metadata: {name: database, namespace: shop}
spec:
  power: "On"
  image: registry.example.com/os/linux:1
