# A Deployment as the reference runtime leaves it, with the Secret db, a provider, and the variables A and B.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
  annotations: {"projector.servicebinding.io/mapping-$UID(ServiceBinding/db)": '{"versions":[{"version":"*"}]}'}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata:
      labels: {app: app}
      annotations:
        projector.servicebinding.io/secret-$UID(ServiceBinding/db): db
        projector.servicebinding.io/provider-$UID(ServiceBinding/db): us
    spec:
      terminationGracePeriodSeconds: 0
      securityContext: {runAsUser: 1, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: app
          image: localhost/busybox:test
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          env:
            - {name: Z, value: z}
            - {name: SERVICE_BINDING_ROOT, value: /bindings}
            - {name: A, valueFrom: {secretKeyRef: {name: db, key: password}}}
            - {name: B, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['projector.servicebinding.io/provider-$UID(ServiceBinding/db)']"}}}
          volumeMounts: [{name: "servicebinding-$UID(ServiceBinding/db)", mountPath: /bindings/db, readOnly: true}]
      volumes:
        - name: servicebinding-$UID(ServiceBinding/db)
          projected:
            defaultMode: 420
            sources:
              - secret: {name: db}
              - downwardAPI: {items: [{path: provider, fieldRef: {fieldPath: "metadata.annotations['projector.servicebinding.io/provider-$UID(ServiceBinding/db)']"}}]}
