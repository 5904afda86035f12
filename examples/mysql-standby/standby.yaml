# A read-only copy of the cluster of examples/mysql, in the same namespace. berth promote shop-standby lets it take writes.
# At another site, host is the source's exposed address, and the Secret a copy of the source's.
apiVersion: ps.percona.com/v1
kind: PerconaServerMySQL
metadata:
  name: shop-standby
spec:
  follow:
    host: shop-haproxy
    secretName: shop-psuser-root
  # With the source's passwords, the bindings work before the promotion too.
  secretsName: shop-secrets
  users:
    - name: app
      dbs: [shop]
      grants: [ALL]
      passwordSecretRef: {name: shop-user-app}
  mysql:
    clusterType: async
    size: 1
    image: mysql:8.4
    resources:
      limits:
        memory: 1Gi
    volumeSpec:
      persistentVolumeClaim:
        resources:
          requests:
            storage: 2Gi
