# Three small nodes, for trying berth out. With no resources, each asks for a core and 2 GiB.
apiVersion: rabbitmq.com/v1beta1
kind: RabbitmqCluster
metadata:
  name: orders
spec:
  replicas: 3
  delayStartSeconds: 0
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 512Mi}
  persistence:
    storage: 5Gi
