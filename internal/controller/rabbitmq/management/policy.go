package management

import "context"

// The collections of policies.
const (
	UserPolicies     = "policies"
	OperatorPolicies = "operator-policies"
)

// Policy gives settings to what matches its pattern.
type Policy struct {
	Collection string `json:"-"`
	Vhost      string `json:"vhost"`
	Name       string `json:"name"`
	Pattern    string `json:"pattern"`
	ApplyTo    string `json:"apply-to"`
	Priority   int64  `json:"priority"`
	Definition Table  `json:"definition"`
}

// PolicyLister returns the Lister of a collection of policies.
func PolicyLister(collection string) Lister {
	return func(ctx context.Context, c *Client) (Inventory, error) {
		policies, err := list[Policy](ctx, c, collection)
		if err != nil {
			return nil, err
		}
		for i := range policies {
			policies[i].Collection = collection
		}
		return inventoryOf(policies), nil
	}
}

// Path implements Entity.
func (p Policy) Path() string { return Path(p.Collection, p.Vhost, p.Name) }

// Dependencies implements Entity.
func (p Policy) Dependencies() []Dependency { return []Dependency{vhostDependency(p.Vhost)} }

// Diff implements Entity.
func (p Policy) Diff(other Entity) string {
	found := other.(Policy)
	var d differences
	compare(&d, "pattern", found.Pattern, p.Pattern)
	compare(&d, "applyTo", found.ApplyTo, p.ApplyTo)
	compare(&d, "priority", found.Priority, p.Priority)
	d.compareTables(found.Definition, p.Definition)
	return d.String()
}

// Declare implements Entity.
func (p Policy) Declare(ctx context.Context, c *Client) error { return put(ctx, c, p.Path(), p) }
