{{- /*
What the built-in roles view, edit and admin gain. Each includes the one before it. berth up applies these itself.

No role writes a status, or what only berth should: works, decisions, set bindings, records, boot configurations and DNSEndpoints.
view reads no set, since a template may hold a Secret. The kinds that have no namespace count only in a ClusterRoleBinding.
*/}}
{{- $controllers := .Values.controllers }}
{{- $read := "verbs: [get, list, watch]" }}
{{- $write := "verbs: [create, update, patch, delete, deletecollection]" }}
{{- $topology := "bindings, exchanges, federations, operatorpolicies, permissions, policies, queues, shovels, superstreams, topicpermissions, users, vhosts" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: berth-view, labels: { rbac.authorization.k8s.io/aggregate-to-view: "true", {{ template "berth.labels" . }} } }
rules:
{{- if has "metal" $controllers }}
  - {apiGroups: [metal.ironcore.dev], resources: [serverclaims, serverbootconfigurations, servers, bmcs, endpoints, serverreadinessrules], {{ $read }} }
{{- end }}
{{- if or (has "placement" $controllers) (has "fleet" $controllers) }}
  - apiGroups: [cluster.open-cluster-management.io]
    resources: [placements, placementdecisions, managedclustersetbindings, addonplacementscores, managedclusters, managedclustersets]
    {{ $read }}
{{- end }}
{{- if has "fleet" $controllers }}
  - {apiGroups: [multicluster.x-k8s.io], resources: [clusterprofiles], {{ $read }} }
  - {apiGroups: [berth.dev], resources: [sitereports], {{ $read }} }
{{- end }}
{{- if has "gslb" $controllers }}
  - {apiGroups: [k8gb.io, k8gb.absa.oss, ohmyglb.absa.oss], resources: [gslbs, zonedelegations], {{ $read }} }
  - {apiGroups: [externaldns.k8s.io], resources: [dnsendpoints], {{ $read }} }
{{- end }}
{{- if has "mysql" $controllers }}
  - {apiGroups: [ps.percona.com], resources: [perconaservermysqls, perconaservermysqlbackups, perconaservermysqlrestores], {{ $read }} }
{{- end }}
{{- if has "rabbitmq" $controllers }}
  - {apiGroups: [rabbitmq.com], resources: [rabbitmqclusters, {{ $topology }}], {{ $read }} }
{{- end }}
{{- if has "binding" $controllers }}
  - {apiGroups: [servicebinding.io], resources: [servicebindings], {{ $read }} }
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: berth-edit, labels: { rbac.authorization.k8s.io/aggregate-to-edit: "true", {{ template "berth.labels" . }} } }
rules:
{{- if has "metal" $controllers }}
  - {apiGroups: [metal.ironcore.dev], resources: [serverclaims], {{ $write }} }
{{- end }}
{{- if has "placement" $controllers }}
  - {apiGroups: [cluster.open-cluster-management.io], resources: [placements], {{ $write }} }
{{- end }}
{{- if has "fleet" $controllers }}
  - {apiGroups: [work.open-cluster-management.io], resources: [manifestworkreplicasets], {{ $read }} }
  - {apiGroups: [work.open-cluster-management.io], resources: [manifestworkreplicasets], {{ $write }} }
  - {apiGroups: [berth.dev], resources: [rolloutrecords], {{ $read }} }
{{- end }}
{{- if has "gslb" $controllers }}
  - {apiGroups: [k8gb.io, k8gb.absa.oss, ohmyglb.absa.oss], resources: [gslbs], {{ $write }} }
{{- end }}
{{- if has "mysql" $controllers }}
  - {apiGroups: [ps.percona.com], resources: [perconaservermysqls, perconaservermysqlbackups, perconaservermysqlrestores], {{ $write }} }
{{- end }}
{{- if has "rabbitmq" $controllers }}
  - {apiGroups: [rabbitmq.com], resources: [rabbitmqclusters, {{ $topology }}], {{ $write }} }
{{- end }}
{{- if has "binding" $controllers }}
  - {apiGroups: [servicebinding.io], resources: [servicebindings], {{ $write }} }
{{- end }}
