# Descriptions, rules and columns for the imported types of this group, as in ../cluster/overlay.yaml.

ManifestWork:
  description: ManifestWork is a list of objects to keep on the cluster that its namespace is named after.
  columns:
    - {name: Applied, type: string, jsonPath: '.status.conditions[?(@.type=="Applied")].status'}
    - {name: Available, type: string, jsonPath: '.status.conditions[?(@.type=="Available")].status'}
    - {name: Progress, type: string, jsonPath: '.status.conditions[?(@.type=="Progressing")].reason'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Progressing")].message'}
ManifestWorkSpec:
  description: The objects, and how they are kept.
  fields:
    manifestConfigs: Settings for single objects. The first entry that matches an object applies.
ManifestsTemplate:
  description: What to deliver.
  fields:
    manifests: Whole Kubernetes objects. Namespaces and CRDs are applied first, and the rest in this order.
Manifest:
  description: Any Kubernetes object.
DeleteOption:
  description: What becomes of an object when the work is deleted or drops it.
  fields:
    propagationPolicy: Foreground deletes it, unless it holds data. Orphan leaves it. SelectivelyOrphan leaves those that are listed.
    ttlSecondsAfterFinished: How long after its condition Complete turns True the work is deleted.
SelectivelyOrphan:
  description: The objects to leave.
  fields:
    orphaningRules: One entry for each.
ResourceIdentifier:
  description: Picks objects.
  fields:
    group: The API group; empty for the core one.
    resource: The kind's plural name, such as deployments.
    namespace: The namespace, in which * stands for any text.
    name: The name, in which * stands for any text.
OrphaningRule:
  description: Picks objects.
ManifestConfigOption:
  description: Settings for the objects that match.
  fields:
    feedbackRules: Values to copy from the object into the work's status.
    conditionRules: Conditions to work out from the object.
    feedbackScrapeType: berth's agent watches the object in both cases.
UpdateStrategy:
  description: How the object is kept as its manifest says.
  fields:
    type: >-
      Update takes over the manifest's fields. ServerSideApply respects other managers unless forced.
      CreateOnly never changes an object that exists. ReadOnly only reports on one.
ServerSideApplyConfig:
  description: Settings for the strategy ServerSideApply.
  fields:
    force: Whether to take fields from other managers.
    fieldManager: The manager's name, which must begin with work-agent.
    ignoreFields: Fields that others on the cluster may change.
IgnoreField:
  description: Fields that keep the value which they have on the cluster.
  fields:
    condition: OnSpokePresent keeps them once the object exists. OnSpokeChange keeps them until the manifest changes.
    jsonPaths: Paths such as .spec.replicas.
    jsonPointers: Pointers such as /spec/replicas.
    jqPathExpressions: jq expressions such as .spec.containers[] | select(.name == "web") | .image.
FeedbackRule:
  description: Values to report.
  fields:
    type: WellKnownStatus has the usual counts of a Deployment, DaemonSet, Job or Pod. JSONPaths takes jsonPaths.
    jsonPaths: The values.
JsonPath:
  description: One value to report.
  fields:
    name: What the status calls it.
    path: Where it is, such as .status.readyReplicas.
    version: The only API version for which the path holds.
ConditionRule:
  description: A condition of the object, which also counts towards the work's condition of that type.
  fields:
    condition: The condition's type.
    type: CEL takes celExpressions. WellKnownConditions has Complete for Jobs and Pods.
    celExpressions: Expressions over object that must all be true.
    message: The condition's message.
    messageExpression: An expression over object and result that gives the message.
ManifestWorkExecutor:
  description: Whose rights the work has on the cluster. Without one, it has all rights.
ManifestWorkExecutorSubject:
  description: An identity on the cluster.
  fields:
    type: ServiceAccount.
  rules:
    - rule: has(self.serviceAccount)
      fieldPath: .serviceAccount
      message: "an executor needs an account: give its namespace and name"
ManifestWorkSubjectServiceAccount:
  description: A ServiceAccount on the cluster.
  fields:
    namespace: Its namespace.
    name: Its name.
ManifestWorkStatus:
  description: What the cluster's agent reports.
  fields:
    conditions: Applied, Available, Progressing, Degraded, Deleting and those of the condition rules.
ManifestResourceStatus:
  description: How the objects stand.
  fields:
    manifests: One entry for each manifest.
ManifestCondition:
  description: How one object stands.
  fields:
    conditions: Applied, Available, StatusFeedbackSynced and those of its condition rules.
ManifestResourceMeta:
  description: Which object it is.
  fields:
    ordinal: The manifest's position, from 0.
    group: Its API group.
    version: Its API version.
    kind: Its kind.
    resource: The kind's plural name.
    namespace: Its namespace.
    name: Its name.
StatusFeedbackResult:
  description: What the feedback rules found.
  fields:
    values: The values that the object has.
FeedbackValue:
  description: One value.
  fields:
    name: The name that its rule gives it.
FieldValue:
  description: A value with its type.
  fields:
    type: Which of the other fields is set.
    integer: A whole number.
    string: A text.
    boolean: True or false.
    jsonRaw: Anything else, as JSON of up to 1,024 characters.

AppliedManifestWork:
  description: AppliedManifestWork is the agent's record, on a member, of what one work has brought there.
  columns:
    - {name: Work, type: string, jsonPath: .spec.manifestWorkName}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
AppliedManifestWorkSpec:
  description: Which work it is.
  fields:
    hubHash: The SHA-256 of the address at which the hub was first joined.
    agentID: The agent that made the record.
    manifestWorkName: The work's name.
AppliedManifestWorkStatus:
  description: What the work has brought.
  fields:
    appliedResources: The objects. Each is listed before it is created.
    evictionStartTime: When the hub was first found to have no such work.
AppliedManifestResourceMeta:
  description: One object.
  fields:
    version: Its API version.
    uid: Not set by berth.

ManifestWorkReplicaSet:
  description: ManifestWorkReplicaSet keeps a ManifestWork on each cluster that some Placements choose.
  columns:
    - {name: Clusters, type: integer, jsonPath: .status.summary.desiredTotal}
    - {name: Updated, type: integer, jsonPath: .status.summary.updated}
    - {name: Applied, type: integer, jsonPath: .status.summary.applied}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
ManifestWorkReplicaSetSpec:
  description: What to deliver, where, and how fast.
  fields:
    manifestWorkTemplate: The spec of each work. Its text may hold ${berth.cluster.name} and ${berth.cluster.labels.KEY}.
    placementRefs: Placements of the same namespace. A cluster that several choose gets one work, by the first.
    cascadeDeletionPolicy: With Foreground, a deleted set stays until its works are gone.
LocalPlacementReference:
  description: A Placement, with the pace at which its clusters get the work.
  fields:
    name: The Placement's name.
RolloutStrategy:
  description: The pace of the first rollout and of every update.
  fields:
    type: All at once, Progressive by cluster, or ProgressivePerGroup by decision group.
RolloutAll:
  description: Settings for All, of which only progressDeadline counts.
RolloutProgressive:
  description: Settings for Progressive.
  fields:
    maxConcurrency: How many clusters, or what percentage, are under way at once; the Placement's clustersPerDecisionGroup when left out.
RolloutProgressivePerGroup:
  description: Settings for ProgressivePerGroup.
RolloutConfig:
  description: When a cluster counts as done or as failed.
  fields:
    minSuccessTime: How long a cluster must have been ready before the rollout goes on.
    progressDeadline: How long a cluster may take before it counts as failed, or None.
    maxFailures: How many clusters, or what percentage, may fail before the rollout stops. With ProgressivePerGroup it is for each group.
MandatoryDecisionGroups:
  description: The groups that go first.
  fields:
    mandatoryDecisionGroups: Groups that go first, and in which no cluster may fail.
MandatoryDecisionGroup:
  description: A decision group of the Placement.
  fields:
    groupName: Its name.
    groupIndex: Its position, which counts only if no name is given.
ManifestWorkReplicaSetStatus:
  description: How far the rollout is.
  fields:
    conditions: Ready, RemovalPending, PlacementVerified, PlacementRolledOut and ManifestworkApplied.
    placementSummary: The counts for each Placement.
PlacementSummary:
  description: The counts for one Placement.
  fields:
    name: The Placement's name.
    availableDecisionGroups: How many groups it has, and how many clusters have the work.
ManifestWorkReplicaSetSummary:
  description: Counts of works.
  fields:
    desiredTotal: The chosen clusters.
    total: Those that have a work.
    updated: Those whose work has the present template.
    applied: Those whose work is applied.
    available: Those on which all objects exist.
    progressing: Those on which something is not ready.
    degraded: Those on which something has failed.
