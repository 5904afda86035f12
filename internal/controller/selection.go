package controller

import (
	"fmt"
	"slices"
	"strings"
)

// Selection is a set of areas, by name.
type Selection []string

// All selects every area.
func All() Selection {
	names := make(Selection, len(Areas))
	for i, a := range Areas {
		names[i] = a.Name
	}
	return names
}

// Groups lists the API groups that the areas need.
func (s Selection) Groups() (groups []string) {
	for _, a := range Areas {
		if slices.Contains(s, a.Name) {
			groups = append(groups, a.Groups...)
		}
	}
	return groups
}

// AreasOfGroup names the areas that need an API group.
func AreasOfGroup(group string) string {
	var names []string
	for _, a := range Areas {
		if slices.Contains(a.Groups, group) {
			names = append(names, a.Name)
		}
	}
	return strings.Join(names, " and ")
}

// Select reads the value of --controllers.
func Select(names []string) (Selection, error) {
	var selection Selection
	for _, name := range names {
		name = strings.TrimSpace(name)
		switch {
		case name == "all":
			selection = append(selection, All()...)
		case name == "none" && len(names) == 1:
		case slices.Contains(All(), name):
			selection = append(selection, name)
		default:
			return nil, fmt.Errorf("--controllers cannot hold %q: give all, none, or some of %s", name, strings.Join(All(), ", "))
		}
	}
	return slices.DeleteFunc(All(), func(name string) bool { return !slices.Contains(selection, name) }), nil
}
