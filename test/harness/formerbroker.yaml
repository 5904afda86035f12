# A broker of three nodes as RabbitMQ's cluster operator leaves it, from before that had a startup probe.
# It is paused, so that a running berth does not meet it half made.
apiVersion: rabbitmq.com/v1beta1
kind: RabbitmqCluster
metadata:
  name: mq
  labels: {rabbitmq.com/pauseReconciliation: "true"}
  annotations: {rabbitmq.com/version: 4.1.3, rabbitmq.com/queueRebalanceNeededAt: "2026-01-01T00:00:00Z"}
  finalizers: [deletion.finalizers.rabbitmqclusters.rabbitmq.com]
spec:
  replicas: 3
  image: localhost/rabbitmq:old
  delayStartSeconds: 0
  persistence: {storage: 1Gi}
  resources: {requests: {cpu: 10m, memory: 1Gi}, limits: {memory: 1Gi}}
  service: {type: NodePort}
  rabbitmq: {additionalPlugins: [rabbitmq_shovel, rabbitmq_stomp]}
status:
  observedGeneration: 1
  binding: {name: mq-default-user}
  conditions:
    - {type: ClusterAvailable, status: "True", reason: AtLeastOneEndpointAvailable, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}
    - {type: ReconcileSuccess, status: "True", reason: Success, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}
---
apiVersion: v1
kind: Service
metadata:
  name: mq-nodes
  labels: {app.kubernetes.io/name: mq, app.kubernetes.io/component: rabbitmq, app.kubernetes.io/part-of: rabbitmq}
  ownerReferences: [{apiVersion: rabbitmq.com/v1beta1, kind: RabbitmqCluster, name: mq, uid: "$UID(RabbitmqCluster/mq)", controller: true, blockOwnerDeletion: true}]
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: mq}
  ports: [{name: epmd, port: 4369}, {name: cluster-rpc, port: 25672}]
---
apiVersion: v1
kind: Service
metadata:
  name: mq
  labels: {app.kubernetes.io/name: mq, app.kubernetes.io/component: rabbitmq, app.kubernetes.io/part-of: rabbitmq}
  ownerReferences: [{apiVersion: rabbitmq.com/v1beta1, kind: RabbitmqCluster, name: mq, uid: "$UID(RabbitmqCluster/mq)", controller: true, blockOwnerDeletion: true}]
  annotations: {example.com/internal-load-balancer: "true"}
spec:
  type: NodePort
  selector: {app.kubernetes.io/name: mq}
  ports: [{name: prometheus, port: 15692}, {name: stomp, port: 61613}, {name: amqp, port: 5672}, {name: management, port: 15672}]
---
apiVersion: v1
kind: Secret
metadata:
  name: mq-erlang-cookie
  labels: {app.kubernetes.io/name: mq, app.kubernetes.io/component: rabbitmq, app.kubernetes.io/part-of: rabbitmq}
  ownerReferences: [{apiVersion: rabbitmq.com/v1beta1, kind: RabbitmqCluster, name: mq, uid: "$UID(RabbitmqCluster/mq)", controller: true, blockOwnerDeletion: true}]
stringData: {.erlang.cookie: former-cookie_0123456789}
---
apiVersion: v1
kind: Secret
metadata:
  name: mq-default-user
  labels: {app.kubernetes.io/name: mq, app.kubernetes.io/component: rabbitmq, app.kubernetes.io/part-of: rabbitmq}
  ownerReferences: [{apiVersion: rabbitmq.com/v1beta1, kind: RabbitmqCluster, name: mq, uid: "$UID(RabbitmqCluster/mq)", controller: true, blockOwnerDeletion: true}]
stringData:
  username: default_user_Former-1
  password: former_password-1
  default_user.conf: "default_user = default_user_Former-1\ndefault_pass = former_password-1\n"
  type: rabbitmq
  provider: rabbitmq
  host: mq.$NAMESPACE.svc
  port: "5672"
  stomp-port: "61613"
  connection_string: amqp://default_user_Former-1:former_password-1@mq.$NAMESPACE.svc:5672/
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: mq-plugins-conf
  labels: {app.kubernetes.io/name: mq, app.kubernetes.io/component: rabbitmq, app.kubernetes.io/part-of: rabbitmq}
  ownerReferences: [{apiVersion: rabbitmq.com/v1beta1, kind: RabbitmqCluster, name: mq, uid: "$UID(RabbitmqCluster/mq)", controller: true, blockOwnerDeletion: true}]
data: {enabled_plugins: "[rabbitmq_peer_discovery_k8s,rabbitmq_prometheus,rabbitmq_management,rabbitmq_shovel,rabbitmq_stomp]."}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: mq-server-conf
  labels: {app.kubernetes.io/name: mq, app.kubernetes.io/component: rabbitmq, app.kubernetes.io/part-of: rabbitmq}
  ownerReferences: [{apiVersion: rabbitmq.com/v1beta1, kind: RabbitmqCluster, name: mq, uid: "$UID(RabbitmqCluster/mq)", controller: true, blockOwnerDeletion: true}]
data:
  operatorDefaults.conf: |
    cluster_name                               = mq
    cluster_formation.peer_discovery_backend   = rabbit_peer_discovery_k8s
    cluster_formation.target_cluster_size_hint = 3
    cluster_partition_handling                 = pause_minority
    queue_master_locator                       = min-masters
    log.file                                   = false
  userDefinedConfiguration.conf: |
    total_memory_available_override_value = 858993460
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mq-server
  labels: {app.kubernetes.io/name: mq, app.kubernetes.io/component: rabbitmq, app.kubernetes.io/part-of: rabbitmq}
  ownerReferences: [{apiVersion: rabbitmq.com/v1beta1, kind: RabbitmqCluster, name: mq, uid: "$UID(RabbitmqCluster/mq)", controller: true, blockOwnerDeletion: true}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: mq-server
  labels: {app.kubernetes.io/name: mq, app.kubernetes.io/component: rabbitmq, app.kubernetes.io/part-of: rabbitmq}
  ownerReferences: [{apiVersion: rabbitmq.com/v1beta1, kind: RabbitmqCluster, name: mq, uid: "$UID(RabbitmqCluster/mq)", controller: true, blockOwnerDeletion: true}]
spec:
  replicas: 3
  serviceName: mq-nodes
  podManagementPolicy: Parallel
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 0}}
  selector: {matchLabels: {app.kubernetes.io/name: mq}}
  volumeClaimTemplates:
    - metadata:
        name: persistence
        namespace: $NAMESPACE
        labels: {app.kubernetes.io/name: mq, app.kubernetes.io/component: rabbitmq, app.kubernetes.io/part-of: rabbitmq}
        ownerReferences: [{apiVersion: rabbitmq.com/v1beta1, kind: RabbitmqCluster, name: mq, uid: "$UID(RabbitmqCluster/mq)", controller: true, blockOwnerDeletion: false}]
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mq, app.kubernetes.io/component: rabbitmq, app.kubernetes.io/part-of: rabbitmq}
      annotations: {rabbitmq.com/lastRestartAt: "2026-01-01T00:00:00Z"}
    spec:
      serviceAccountName: mq-server
      terminationGracePeriodSeconds: 604800
      securityContext: {runAsUser: 999, fsGroup: 0, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      volumes:
        - {name: plugins-conf, configMap: {name: mq-plugins-conf}}
        - name: rabbitmq-confd
          projected:
            sources:
              - configMap: {name: mq-server-conf}
              - secret: {name: mq-default-user, items: [{key: default_user.conf, path: default_user.conf}]}
        - {name: rabbitmq-erlang-cookie, emptyDir: {}}
        - {name: erlang-cookie-secret, secret: {secretName: mq-erlang-cookie}}
        - {name: rabbitmq-plugins, emptyDir: {}}
        - {name: pod-info, downwardAPI: {items: [{path: skipPreStopChecks, fieldRef: {fieldPath: "metadata.labels['skipPreStopChecks']"}}]}}
      initContainers:
        - name: setup-container
          image: localhost/rabbitmq:old
          command: [sh, -ec, "umask 077; cat /tmp/erlang-cookie-secret/.erlang.cookie > /var/lib/rabbitmq/.erlang.cookie; cat /tmp/rabbitmq-plugins/enabled_plugins > /operator/enabled_plugins"]
          securityContext: &confined {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}
          volumeMounts:
            - {name: plugins-conf, mountPath: /tmp/rabbitmq-plugins/}
            - {name: rabbitmq-erlang-cookie, mountPath: /var/lib/rabbitmq/}
            - {name: erlang-cookie-secret, mountPath: /tmp/erlang-cookie-secret/}
            - {name: rabbitmq-plugins, mountPath: /operator}
      containers:
        - name: rabbitmq
          image: localhost/rabbitmq:old
          securityContext: *confined
          resources: {requests: {cpu: 10m, memory: 1Gi}, limits: {memory: 1Gi}}
          env:
            - {name: MY_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: MY_POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: K8S_SERVICE_NAME, value: mq-nodes}
            - {name: RABBITMQ_ENABLED_PLUGINS_FILE, value: /operator/enabled_plugins}
            - {name: RABBITMQ_USE_LONGNAME, value: "true"}
            - {name: RABBITMQ_NODENAME, value: rabbit@$(MY_POD_NAME).$(K8S_SERVICE_NAME).$(MY_POD_NAMESPACE)}
            - {name: K8S_HOSTNAME_SUFFIX, value: .$(K8S_SERVICE_NAME).$(MY_POD_NAMESPACE)}
          ports:
            - {name: epmd, containerPort: 4369}
            - {name: amqp, containerPort: 5672}
            - {name: management, containerPort: 15672}
            - {name: prometheus, containerPort: 15692}
            - {name: stomp, containerPort: 61613}
          readinessProbe: {tcpSocket: {port: amqp}, initialDelaySeconds: 10, periodSeconds: 3, timeoutSeconds: 5}
          lifecycle:
            preStop:
              exec:
                command: [bash, -c, "[ -s /etc/pod-info/skipPreStopChecks ] || { rabbitmq-upgrade await_online_quorum_plus_one -t 604800; rabbitmq-upgrade drain; }"]
          volumeMounts:
            - {name: rabbitmq-erlang-cookie, mountPath: /var/lib/rabbitmq/}
            - {name: persistence, mountPath: /var/lib/rabbitmq/mnesia/}
            - {name: rabbitmq-plugins, mountPath: /operator}
            - {name: rabbitmq-confd, mountPath: /etc/rabbitmq/conf.d/10-operatorDefaults.conf, subPath: operatorDefaults.conf}
            - {name: rabbitmq-confd, mountPath: /etc/rabbitmq/conf.d/90-userDefinedConfiguration.conf, subPath: userDefinedConfiguration.conf}
            - {name: pod-info, mountPath: /etc/pod-info/}
            - {name: rabbitmq-confd, mountPath: /etc/rabbitmq/conf.d/11-default_user.conf, subPath: default_user.conf}
