package report

import "k8s.io/client-go/rest"

// View is what the web page and the metrics show beside the tables. Each area adds its part.
type View struct {
	Placements []Choice   `json:"placements"`
	Hosts      []Traffic  `json:"hosts"`
	Databases  []Database `json:"databases"`
	// GeoTags has those of the fleet's clusters, by name.
	GeoTags map[string]string `json:"geoTags"`
}

// Choice is a Placement with its clusters.
type Choice struct {
	Ref

	Clusters []string `json:"clusters"`
}

// Traffic says where a host's answers lead.
type Traffic struct {
	Host string `json:"host"`
	Why  string `json:"why"`
	// From is the Gslb, or the cluster that has reported it.
	From  Ref     `json:"from"`
	Sites []Share `json:"sites"`
}

// Share is one site's part of a host's answers, from 0 to 1.
type Share struct {
	GeoTag string  `json:"geoTag"`
	Health string  `json:"health"`
	Share  float64 `json:"share"`
	Why    string  `json:"why"`
}

// Database is a MySQL cluster as its members are now.
type Database struct {
	Ref

	Members []Member `json:"members"`
	// LastBackup is in Unix seconds, or 0.
	LastBackup int64 `json:"lastBackup"`
}

// Member is one pod of a database.
type Member struct {
	Pod  string `json:"pod"`
	Role string `json:"role"`
	// LagSeconds is left out if it cannot be known.
	LagSeconds *float64 `json:"lagSeconds,omitempty"`
}

// Scope says what a View is to cover, and how.
type Scope struct {
	// Namespace is empty for all.
	Namespace string
	// Config is for asking database pods through the API server. Without one they are asked directly.
	Config *rest.Config
}
