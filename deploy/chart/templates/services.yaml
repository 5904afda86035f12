apiVersion: v1
kind: Service
metadata: {name: berth-metrics, {{ template "berth.metadata" . }} }
spec:
  selector: { {{ template "berth.selector" }} }
  ports: [{name: metrics, port: 7480, targetPort: metrics, protocol: TCP}]
{{- if has "gslb" .Values.controllers }}
---
apiVersion: v1
kind: Service
metadata:
  name: berth-dns
  namespace: {{ toJson .Release.Namespace }}
  labels: { {{ template "berth.labels" . }}, k8gb.io/ip-source: "true" }
  annotations: {{ toJson .Values.dnsService.annotations }}
spec:
  type: {{ toJson .Values.dnsService.type }}
  {{- if ne .Values.dnsService.type "ClusterIP" }}
  # The strategy geoip needs the client's own address.
  externalTrafficPolicy: Local
  {{- end }}
  selector: { {{ template "berth.selector" }} }
  ports:
    - {name: dns, port: 53, targetPort: dns, protocol: UDP}
    - {name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP}
{{- end }}
{{- if .Values.boot.url }}
{{- if not (has "metal" .Values.controllers) }}{{ fail "boot.url needs metal among the controllers" }}{{ end }}
---
apiVersion: v1
kind: Service
metadata:
  name: berth-boot
  namespace: {{ toJson .Release.Namespace }}
  labels: { {{ template "berth.labels" . }} }
  annotations: {{ toJson .Values.boot.serviceAnnotations }}
spec:
  type: {{ toJson .Values.boot.serviceType }}
  {{- if ne .Values.boot.serviceType "ClusterIP" }}
  # A boot belongs to the address that takes it.
  externalTrafficPolicy: Local
  {{- end }}
  selector: { {{ template "berth.selector" }} }
  ports: [{name: boot, port: 80, targetPort: boot, protocol: TCP}]
{{- end }}
