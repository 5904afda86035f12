# The old operator's manifests still list its CRDs, so uninstalling it would delete them, and every object with them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: berth-adopted-definitions}
spec:
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: berth.dev/adopted, operator: Exists}]
    resourceRules:
      - {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [DELETE]}
  validations:
    - reason: Forbidden
      expression: "false"
      messageExpression: >-
        'berth has adopted this CRD, and deleting it would delete every object of its kind. To do so all the same, first run: kubectl label crd ' +
        oldObject.metadata.name + ' berth.dev/adopted-'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: berth-adopted-definitions}
spec: {policyName: berth-adopted-definitions, validationActions: [Deny]}
