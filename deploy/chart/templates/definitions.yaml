{{- /* Helm would never upgrade CRDs in its crds folder. These are upgraded, and kept when the release is removed. */}}
{{- $groups := list }}
{{- range $controller := .Values.controllers }}
{{- range (printf "rbac/%s.yaml" $controller | $.Files.Get | fromYaml).rules }}
{{- /* A group that a controller only reads is another controller's to install. */}}
{{- if without .verbs "get" "list" "watch" }}
{{- $groups = concat $groups .apiGroups }}
{{- end }}
{{- end }}
{{- end }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if has $crd.spec.group $groups }}
{{- $present := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $crd.metadata.name }}
{{- if or (not $present) (dig "metadata" "labels" "berth.dev/definition" "" $present) }}
{{- $_ := set $crd.metadata "annotations" (merge (dict "helm.sh/resource-policy" "keep") ($crd.metadata.annotations | default dict)) }}
---
{{ toJson $crd }}
{{- else if ne $crd.spec.group "externaldns.k8s.io" }}
{{- fail (printf "the CRD %s belongs to another operator, which berth would fight: take over from it with berth install --adopt, or leave the controller for it out of controllers" $crd.metadata.name) }}
{{- end }}
{{- end }}
{{- end }}
