package manifest

import (
	"maps"
	"slices"
	"strings"
)

// maxMisplacement is how many levels, up and down together, a field may be from where it was written.
const maxMisplacement = 4

// suggestField says what an unknown key was likely meant to be.
func (s Schema) suggestField(at *location, key string, value any) string {
	names := slices.Sorted(maps.Keys(at.schema.Properties))
	near := Nearest(key, names)
	// One typo is likelier than wrong indentation, which is likelier than several typos.
	if near == "" || Distance(key, near) > 1 {
		if paths := s.misplacedFrom(at, key, value); len(paths) > 0 {
			return "did you mean " + strings.Join(paths[:min(len(paths), 3)], " or ") + "? Check its indentation"
		}
	}
	switch {
	case near != "":
		return "did you mean " + near + "?"
	case len(names) <= 12:
		return "remove it, or use one of " + strings.Join(names, ", ")
	}
	return "remove it; kubectl explain lists the fields"
}

// misplacedFrom returns the nearest places that have a field of that name, which would take the value and has none yet.
func (s Schema) misplacedFrom(from *location, key string, value any) (paths []string) {
	level := []*location{from}
	seen := map[string]bool{from.path: true}
	for distance := 0; distance < maxMisplacement && len(paths) == 0; distance++ {
		var next []*location
		for _, at := range level {
			for _, neighbour := range s.neighbours(at) {
				if !seen[neighbour.path] {
					seen[neighbour.path] = true
					next = append(next, neighbour)
				}
			}
		}
		for _, at := range next {
			for name := range at.schema.Properties {
				if !strings.EqualFold(name, key) {
					continue
				}
				if field := s.field(at, name); field.value == nil && fits(field.schema, value) {
					paths = append(paths, field.path)
				}
			}
		}
		level = next
	}
	slices.Sort(paths)
	return paths
}

// neighbours are the maps one level up and down. They leave out what only a server writes.
func (s Schema) neighbours(at *location) (neighbours []*location) {
	above := at.parent
	for above != nil && above.schema.Type == "array" {
		above = above.parent
	}
	if above != nil {
		neighbours = append(neighbours, above)
	}
	for name := range at.schema.Properties {
		below := s.field(at, name)
		if entries, _ := below.value.([]any); len(entries) == 1 {
			below = s.entry(below, "0", entries[0])
		} else if below.schema.Type == "array" {
			below = s.entry(below, "", nil)
		}
		if below != nil && len(below.schema.Properties) > 0 && name != "status" && name != "managedFields" {
			neighbours = append(neighbours, below)
		}
	}
	return neighbours
}
