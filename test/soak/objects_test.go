package soak

import (
	"fmt"
	"strings"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/test/harness"
)

// steadyClusters match every Placement, whatever else comes and goes.
const steadyClusters = 5

// baseObjects is what the churned objects refer to, and is itself left alone.
var baseObjects = strings.Join([]string{
	`{apiVersion: cluster.open-cluster-management.io/v1beta2, kind: ManagedClusterSetBinding, metadata: {name: global},
  spec: {clusterSet: global}}`,
	`{apiVersion: cluster.open-cluster-management.io/v1beta1, kind: Placement, metadata: {name: member},
  spec: {predicates: [{requiredClusterSelector: {labelSelector: {matchLabels: {member: "true"}}}}]}}`,
	steadyYAML(),
	`{apiVersion: v1, kind: Service, metadata: {name: backend-0}, spec: {clusterIP: None}}`,
	`{apiVersion: v1, kind: Service, metadata: {name: backend-1}, spec: {clusterIP: None}}`,
	`{apiVersion: rabbitmq.com/v1beta1, kind: RabbitmqCluster, metadata: {name: broker}, spec: {}}`,
	`{apiVersion: ps.percona.com/v1, kind: PerconaServerMySQL, metadata: {name: database}, spec: {` + loneServer + `}}`,
}, "\n---\n")

const (
	inventoryOnly = `berth.dev/inventory-only: "true"`
	loneServer    = `mysql: {clusterType: async, size: 1, image: mysql,
  volumeSpec: {persistentVolumeClaim: {resources: {requests: {storage: 1Gi}}}}}`
)

func steadyYAML() string {
	var documents []string
	for i := range steadyClusters {
		documents = append(documents, fmt.Sprintf(`{apiVersion: cluster.open-cluster-management.io/v1, kind: ManagedCluster,
  metadata: {name: steady-%d, annotations: {%s}}, spec: {hubAcceptsClient: true}}`, i, inventoryOnly))
	}
	return strings.Join(documents, "\n---\n")
}

// kind is a family of objects that the soak creates, edits and deletes.
type kind struct {
	prefix, apiVersion, name string
	// namespace is empty for a kind that has none.
	namespace string
	// count is how many names are in use. It is even, since objects refer to their neighbours.
	count int
	// isKept means that its objects are only edited.
	isKept      bool
	annotations func(version) string
	labels      func(version) string
	// body is the fields beside metadata.
	body func(*environment, version) string
}

// object is a name of a kind.
type object struct {
	*kind

	index int
}

func (o object) String() string { return fmt.Sprint(o.prefix, "-", o.index) }

// version is what one write makes of an object. All of its content follows from the serial, which it carries.
type version struct {
	object

	serial int
}

const serialAnnotation = "soak.berth.dev/serial"

func (v version) manifest(w *environment) string {
	annotations, labels := fmt.Sprintf(`%s: "%d"`, serialAnnotation, v.serial), ""
	if v.annotations != nil {
		annotations += ", " + v.annotations(v)
	}
	if v.labels != nil {
		labels = v.labels(v)
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, annotations: {%s}, labels: {%s}}, %s}",
		v.apiVersion, v.name, v, annotations, labels, v.body(w, v))
}

func (v version) power() metalv1.Power {
	return []metalv1.Power{metalv1.PowerOn, metalv1.PowerOn, metalv1.PowerOff}[v.serial%3]
}

func (v version) colour() string  { return []string{"red", "green", "blue"}[v.serial%3] }
func (v version) host() string    { return fmt.Sprint(v, ".z.test") }
func (v version) address() string { return fmt.Sprint("192.0.2.", 1+v.serial%250) }
func (v version) isReady() bool   { return v.serial%4 != 0 }

// backend is the index of a Gslb's or an EndpointSlice's Service.
func (v version) backend() int { return v.index % 2 }

// workload is a binding's Deployment.
func (v version) workload() object { return object{deployments, v.index ^ v.serial%2} }

// secret is what a binding mounts.
func (v version) secret() string {
	return []string{"broker-default-user", "database-secrets"}[v.serial/2%2]
}

// configMaps are what a work or a set puts on the member.
func (v version) configMaps() []string {
	return []string{fmt.Sprint(v, "-always"), fmt.Sprint(v, "-", v.colour())}
}

func (v version) workloadYAML() string {
	var manifests []string
	for _, name := range v.configMaps() {
		manifests = append(manifests, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: default},
  data: {serial: "%d"}}`, name, v.serial))
	}
	return "workload: {manifests: [" + strings.Join(manifests, ", ") + "]}"
}

const (
	metalAPI         = "metal.ironcore.dev/v1alpha1"
	rabbitmqAPI      = "rabbitmq.com/v1beta1"
	defaultNamespace = "default"
)

var (
	claims = &kind{
		prefix:     "claim",
		apiVersion: metalAPI,
		name:       "ServerClaim",
		namespace:  defaultNamespace,
		count:      10,
		body: func(w *environment, v version) string {
			selector := []string{`serverSelector: {matchLabels: {berth.dev/simulated: "true"}}`, ""}[v.index%2]
			return fmt.Sprintf(`spec: {power: %q, image: %q, boot: {method: VirtualMedia}, %s}`, v.power(), w.image, selector)
		},
	}
	servers = &kind{
		prefix: "record", apiVersion: metalAPI, name: "Server", count: 2, isKept: true,
		annotations: func(version) string { return inventoryOnly },
		body: func(_ *environment, v version) string {
			return fmt.Sprintf("spec: {systemUUID: %s, unclaimable: %t}", v, !v.isReady())
		},
	}
	clusters = &kind{
		prefix: "passing", apiVersion: "cluster.open-cluster-management.io/v1", name: "ManagedCluster", count: 6,
		annotations: func(version) string { return inventoryOnly },
		labels:      func(v version) string { return "colour: " + v.colour() },
		body:        func(*environment, version) string { return "spec: {hubAcceptsClient: true}" },
	}
	// The pages of a Placement are small and change their size, so that clusters have to move between them.
	placements = &kind{
		prefix:     "placement",
		apiVersion: "cluster.open-cluster-management.io/v1beta1",
		name:       "Placement",
		namespace:  defaultNamespace,
		count:      4,
		body: func(_ *environment, v version) string {
			return fmt.Sprintf(`spec: {decisionStrategy: {groupStrategy: {clustersPerDecisionGroup: %d}},
  predicates: [{requiredClusterSelector: {labelSelector: {matchExpressions: [{key: colour, operator: NotIn, values: [%s]}]}}}]}`,
				2+v.serial%4, v.colour())
		},
	}
	works = &kind{
		prefix:     "work",
		apiVersion: "work.open-cluster-management.io/v1",
		name:       "ManifestWork",
		namespace:  memberName,
		count:      6,
		body: func(_ *environment, v version) string {
			return "spec: {" + v.workloadYAML() + "}"
		},
	}
	replicaSets = &kind{
		prefix:     "set",
		apiVersion: "work.open-cluster-management.io/v1alpha1",
		name:       "ManifestWorkReplicaSet",
		namespace:  defaultNamespace,
		count:      4,
		body: func(_ *environment, v version) string {
			return "spec: {placementRefs: [{name: member}], manifestWorkTemplate: {" + v.workloadYAML() + "}}"
		},
	}
	gslbs = &kind{
		prefix: "gslb", apiVersion: "k8gb.io/v1beta1", name: "Gslb", namespace: defaultNamespace, count: 6,
		annotations: func(v version) string { return "k8gb.io/exposed-ip-addresses: " + v.address() },
		body: func(_ *environment, v version) string {
			return "spec: {strategy: {type: roundRobin}, ingress: {rules: [" + harness.RuleYAML(v.host(),
				fmt.Sprint("backend-", v.backend())) + "]}}"
		},
	}
	endpoints = &kind{
		prefix: "endpoints", apiVersion: "discovery.k8s.io/v1", name: "EndpointSlice", namespace: defaultNamespace, count: 4,
		labels: func(v version) string { return fmt.Sprint("kubernetes.io/service-name: backend-", v.backend()) },
		body: func(_ *environment, v version) string {
			return fmt.Sprintf("addressType: IPv4, endpoints: [{addresses: [10.0.0.1], conditions: {ready: %t}}]", v.isReady())
		},
	}
	databases = &kind{
		prefix:     "db",
		apiVersion: "ps.percona.com/v1",
		name:       "PerconaServerMySQL",
		namespace:  defaultNamespace,
		count:      2,
		body: func(_ *environment, v version) string {
			return fmt.Sprintf("spec: {%s, users: [{name: %s}]}", loneServer, v.colour())
		},
	}
	brokers = &kind{
		prefix:     "mq",
		apiVersion: rabbitmqAPI,
		name:       "RabbitmqCluster",
		namespace:  defaultNamespace,
		count:      2,
		body: func(_ *environment, v version) string {
			return fmt.Sprintf(`spec: {rabbitmq: {additionalConfig: "channel_max = %d"}}`, 1+v.serial%1000)
		},
	}
	users = &kind{
		prefix:     "user",
		apiVersion: rabbitmqAPI,
		name:       "User",
		namespace:  defaultNamespace,
		count:      2,
		body: func(_ *environment, v version) string {
			return fmt.Sprintf("spec: {rabbitmqClusterReference: {name: %s}, tags: [%s]}",
				object{brokers, v.index}, []string{"management", "monitoring"}[v.serial%2])
		},
	}
	queues = &kind{
		prefix:     "queue",
		apiVersion: rabbitmqAPI,
		name:       "Queue",
		namespace:  defaultNamespace,
		count:      2,
		body: func(_ *environment, v version) string {
			return fmt.Sprintf("spec: {rabbitmqClusterReference: {name: %s}, name: %s, deleteIfEmpty: %t}", object{brokers, v.index}, v, v.isReady())
		},
	}
	deployments = &kind{
		prefix:     "app",
		apiVersion: "apps/v1",
		name:       "Deployment",
		namespace:  defaultNamespace,
		count:      4,
		body: func(_ *environment, v version) string {
			return fmt.Sprintf(`spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
  spec: {containers: [{name: app, image: %s}]}}}`, v.colour())
		},
	}
	bindings = &kind{
		prefix:     "binding",
		apiVersion: "servicebinding.io/v1",
		name:       "ServiceBinding",
		namespace:  defaultNamespace,
		count:      4,
		body: func(_ *environment, v version) string {
			service := "apiVersion: v1, kind: Secret, name: " + v.secret()
			if strings.HasPrefix(v.secret(), "broker") {
				service = "apiVersion: " + rabbitmqAPI + ", kind: RabbitmqCluster, name: broker"
			}
			return fmt.Sprintf("spec: {service: {%s}, workload: {apiVersion: apps/v1, kind: Deployment, name: %s}}", service, v.workload())
		},
	}

	kinds = []*kind{
		servers, claims, clusters, placements, works, replicaSets, gslbs, endpoints, databases, brokers, users, queues, deployments, bindings,
	}
)
