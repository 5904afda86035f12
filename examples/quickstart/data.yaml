# Its status.binding names a Secret with all that an application needs to connect.
apiVersion: rabbitmq.com/v1beta1
kind: RabbitmqCluster
metadata:
  name: orders
  namespace: shop
spec:
  replicas: 3
---
# One async server needs no proxy and no unsafe flag. Set size to 2 to see a refusal.
apiVersion: ps.percona.com/v1
kind: PerconaServerMySQL
metadata:
  name: catalogue
  namespace: shop
spec:
  mysql:
    clusterType: async
    size: 1
    image: percona/percona-server:8.4
    volumeSpec:
      persistentVolumeClaim:
        resources:
          requests:
            storage: 2Gi
