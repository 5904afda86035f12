{{- /* What RBAC cannot say. Members keep their roles when berth is uninstalled, so these stay too. berth up applies them itself. */}}
{{- define "berth.policyMetadata" -}}
labels: { {{ template "berth.labels" . }} }, annotations: {helm.sh/resource-policy: keep}
{{- end }}
{{- if has "fleet" .Values.controllers }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: berth-fleet-clusters, {{ template "berth.policyMetadata" . }} }
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [cluster.open-cluster-management.io], apiVersions: [v1], resources: [managedclusters], operations: [CREATE, UPDATE]}
  variables:
    - {name: accepted, expression: "object.spec.?hubAcceptsClient.orValue(false)"}
    - {name: wasAccepted, expression: "oldObject != null && oldObject.spec.?hubAcceptsClient.orValue(false)"}
    - {name: set, expression: "object.metadata.?labels[?'cluster.open-cluster-management.io/clusterset'].orValue('')"}
    - {name: oldSet, expression: "oldObject == null ? '' : oldObject.metadata.?labels[?'cluster.open-cluster-management.io/clusterset'].orValue('')"}
  validations:
    - reason: Forbidden
      expression: >-
        !request.userInfo.username.startsWith('system:open-cluster-management:') || oldObject != null &&
        ['labels', 'annotations', 'finalizers', 'ownerReferences'].all(field, object.metadata[?field] == oldObject.metadata[?field]) &&
        ['hubAcceptsClient', 'leaseDurationSeconds', 'taints'].all(field, object.spec[?field] == oldObject.spec[?field])
      message: a member may change only its status and spec.managedClusterClientConfigs
    - reason: Forbidden
      expression: >-
        (!variables.accepted || variables.wasAccepted) &&
        (oldObject == null || object.metadata.?annotations[?'berth.dev/agent'] == oldObject.metadata.?annotations[?'berth.dev/agent']) ||
        authorizer.group('register.open-cluster-management.io').resource('managedclusters').subresource('accept').name(object.metadata.name).check('update').allowed()
      message: accepting a cluster or changing its agent needs the permission update on managedclusters/accept, in the group register.open-cluster-management.io
    - reason: Forbidden
      expression: >-
        variables.set == variables.oldSet || [variables.set, variables.oldSet].all(set, set == '' ||
        authorizer.group('cluster.open-cluster-management.io').resource('managedclustersets').subresource('join').name(set).check('create').allowed())
      message: moving a cluster needs the permission create on managedclustersets/join, for the set that it leaves and the one that it joins
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: berth-fleet-bindings, {{ template "berth.policyMetadata" . }} }
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [cluster.open-cluster-management.io], apiVersions: [v1beta2], resources: [managedclustersetbindings], operations: [CREATE, UPDATE, DELETE]}
  variables:
    - {name: keys, expression: "['berth.dev/member-namespaces', 'berth.dev/member-role', 'berth.dev/member-pod-security']"}
    - {name: given, expression: "object == null ? {} : object.metadata.?annotations.orValue({})"}
    - {name: stored, expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"}
    - {name: namespaces, expression: "variables.given[?'berth.dev/member-namespaces'].orValue('').findAll('[^,\\\\s]+')"}
    - {name: set, expression: "(object == null ? oldObject : object).metadata.name"}
  validations:
    - reason: Forbidden
      expression: >-
        request.operation != 'CREATE' ||
        authorizer.group('cluster.open-cluster-management.io').resource('managedclustersets').subresource('bind').name(variables.set).check('create').allowed()
      message: binding a set needs the permission create on managedclustersets/bind for it
    # A team may well have the right to bind. The verb is delete because Kubernetes has that one, to empty a namespace.
    - reason: Forbidden
      expression: >-
        variables.keys.all(key, variables.given[?key] == variables.stored[?key]) ||
        authorizer.group('cluster.open-cluster-management.io').resource('managedclustersets').name(variables.set).check('delete').allowed()
      message: only an administrator of the set, who has the permission delete on it, may set, change or remove a binding's limits on members
    - expression: >-
        variables.given.all(key, !key.startsWith('berth.dev/member') || key in variables.keys) &&
        (object == null || object.metadata.?labels.orValue({}).all(key, !key.startsWith('berth.dev/member')))
      message: the limits on members are the annotations berth.dev/member-namespaces, berth.dev/member-role and berth.dev/member-pod-security
    - expression: "variables.keys.all(key, !(key in variables.given)) || size(variables.namespaces) > 0"
      message: list the team's namespaces on members in the annotation berth.dev/member-namespaces
    - expression: >-
        variables.namespaces.all(name, name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$') &&
        !name.startsWith('kube-') && !(name in ['berth-agent', 'berth-system']))
      message: berth.dev/member-namespaces must list names of namespaces, with commas, and none of Kubernetes' or berth's own
    - expression: "variables.given[?'berth.dev/member-role'].orValue('admin').matches('^[^/%,\\\\s]+$')"
      message: berth.dev/member-role must be the name of one ClusterRole, such as admin or edit
    - expression: "variables.given[?'berth.dev/member-pod-security'].orValue('baseline') in ['restricted', 'baseline', 'privileged']"
      message: berth.dev/member-pod-security must be restricted, baseline or privileged
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: berth-fleet-works, {{ template "berth.policyMetadata" . }} }
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [work.open-cluster-management.io], apiVersions: [v1, v1alpha1], resources: [manifestworks, manifestworkreplicasets], operations: [CREATE, UPDATE]}
  variables:
    - name: account
      expression: object.?spec.?manifestWorkTemplate.or(object.?spec).?executor.?subject.?serviceAccount.optMap(a, 'system:serviceaccount:' + a['namespace'] + ':' + a.name).orValue('')
  validations:
    - reason: Forbidden
      expression: >-
        !request.userInfo.username.startsWith('system:open-cluster-management:') || oldObject != null && object.spec == oldObject.spec &&
        ['labels', 'annotations', 'ownerReferences'].all(field, object.metadata[?field] == oldObject.metadata[?field])
      message: a member may change only the status and finalizers of its works
    - reason: Forbidden
      expression: >-
        variables.account == '' || oldObject != null && object.?spec == oldObject.?spec ||
        authorizer.group('work.open-cluster-management.io').resource('manifestworks').namespace(request.namespace).name(variables.account).check('execute-as').allowed()
      messageExpression: "'this executor needs the permission execute-as on manifestworks, for the name ' + variables.account"
    - reason: Forbidden
      expression: >-
        oldObject != null && object.?spec == oldObject.?spec ||
        !object.?spec.?manifestWorkTemplate.?workload.?manifests.orValue([]).exists(m, m.?metadata.?annotations[?'berth.dev/from-secret'].hasValue()) ||
        authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
      message: a template with the annotation berth.dev/from-secret needs the permission get on secrets in the set's namespace
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: berth-fleet-requests, {{ template "berth.policyMetadata" . }} }
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [certificates.k8s.io], apiVersions: [v1], resources: [certificatesigningrequests], operations: [CREATE]}
  matchConditions:
    - name: members
      expression: request.userInfo.username.matches('^system:(open-cluster-management:|serviceaccount:[^:]+:berth-join$)')
  variables:
    - {name: cluster, expression: "request.userInfo.username.split(':')[2]"}
  validations:
    - reason: Forbidden
      expression: >-
        object.metadata.?labels[?'open-cluster-management.io/cluster-name'].orValue('') == variables.cluster &&
        (!object.metadata.name.endsWith('.berth') || object.metadata.name == variables.cluster + '.berth')
      message: a member may ask only for its own certificate
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: berth-fleet-clusters, {{ template "berth.policyMetadata" . }} }
spec: {policyName: berth-fleet-clusters, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: berth-fleet-bindings, {{ template "berth.policyMetadata" . }} }
spec: {policyName: berth-fleet-bindings, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: berth-fleet-works, {{ template "berth.policyMetadata" . }} }
spec: {policyName: berth-fleet-works, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: berth-fleet-requests, {{ template "berth.policyMetadata" . }} }
spec: {policyName: berth-fleet-requests, validationActions: [Deny]}
{{- end }}
