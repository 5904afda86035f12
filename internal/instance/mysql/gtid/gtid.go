// Package gtid has MySQL's sets of transaction identifiers.
package gtid

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Set is immutable, and its zero value is empty.
type Set struct {
	// spans are sorted and apart. Their key is a server's UUID, with any tag after a colon.
	spans map[string][]span
}

type span struct{ first, last int64 }

var (
	uuidPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	tagPattern  = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,31}$`)
)

// Parse reads a set as the server writes it, such as UUID:1-5:8:tag:1-2,UUID:3.
func Parse(text string) (Set, error) {
	set := Set{map[string][]span{}}
	for entry := range strings.SplitSeq(strings.ToLower(text), ",") {
		entry = strings.TrimSpace(entry)
		if entry == "" {
			continue
		}
		parts := strings.Split(entry, ":")
		if !uuidPattern.MatchString(parts[0]) {
			return Set{}, fmt.Errorf("%q in a GTID set is no UUID", parts[0])
		}
		key := parts[0]
		for _, part := range parts[1:] {
			if tagPattern.MatchString(part) {
				key = parts[0] + ":" + part
				continue
			}
			from, to, isRange := strings.Cut(part, "-")
			if !isRange {
				to = from
			}
			first, firstErr := strconv.ParseUint(from, 10, 63)
			last, lastErr := strconv.ParseUint(to, 10, 63)
			if firstErr != nil || lastErr != nil || first < 1 || last < first {
				return Set{}, fmt.Errorf("%q in a GTID set is no range such as 1-5", part)
			}
			set.spans[key] = append(set.spans[key], span{int64(first), int64(last)})
		}
	}
	for key, spans := range set.spans {
		set.spans[key] = mergeSpans(spans)
	}
	return set, nil
}

func mergeSpans(spans []span) (result []span) {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	for _, next := range spans {
		if end := len(result) - 1; end >= 0 && next.first-1 <= result[end].last {
			result[end].last = max(result[end].last, next.last)
		} else {
			result = append(result, next)
		}
	}
	return result
}

func (s Set) String() string {
	var entries []string
	for _, key := range slices.Sorted(maps.Keys(s.spans)) {
		parts := []string{key}
		for _, one := range s.spans[key] {
			if one.first == one.last {
				parts = append(parts, fmt.Sprint(one.first))
			} else {
				parts = append(parts, fmt.Sprintf("%d-%d", one.first, one.last))
			}
		}
		entries = append(entries, strings.Join(parts, ":"))
	}
	return strings.Join(entries, ",")
}

// MarshalText implements encoding.TextMarshaler.
func (s Set) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Set) UnmarshalText(text []byte) (err error) {
	*s, err = Parse(string(text))
	return err
}

// IsZero reports whether the set is empty.
func (s Set) IsZero() bool { return len(s.spans) == 0 }

// Count is the number of transactions.
func (s Set) Count() (count int64) {
	for _, spans := range s.spans {
		for _, one := range spans {
			count += one.last - one.first + 1
		}
	}
	return count
}

// Contains reports whether the other set has nothing that this one lacks.
func (s Set) Contains(other Set) bool { return other.Minus(s).IsZero() }

// Equal reports whether both have the same transactions.
func (s Set) Equal(other Set) bool { return maps.EqualFunc(s.spans, other.spans, slices.Equal) }

// Union has the transactions of both.
func (s Set) Union(other Set) Set {
	result := Set{map[string][]span{}}
	maps.Copy(result.spans, s.spans)
	for key, spans := range other.spans {
		result.spans[key] = mergeSpans(slices.Concat(s.spans[key], spans))
	}
	return result
}

// Minus has those that the other set lacks.
func (s Set) Minus(other Set) Set {
	result := Set{map[string][]span{}}
	for key, spans := range s.spans {
		for _, one := range spans {
			if left := one.minus(other.spans[key]); len(left) > 0 {
				result.spans[key] = append(result.spans[key], left...)
			}
		}
	}
	return result
}

// Intersection has what is in both.
func (s Set) Intersection(other Set) Set { return s.Minus(s.Minus(other)) }

func (s span) minus(holes []span) (left []span) {
	for _, hole := range holes {
		if hole.last < s.first || hole.first > s.last {
			continue
		}
		if hole.first > s.first {
			left = append(left, span{s.first, hole.first - 1})
		}
		if hole.last >= s.last {
			return left
		}
		s.first = hole.last + 1
	}
	return append(left, s)
}

// From has those that one server or group wrote.
func (s Set) From(uuid string) Set {
	result := Set{map[string][]span{}}
	for key, spans := range s.spans {
		if writer, _, _ := strings.Cut(key, ":"); writer == uuid {
			result.spans[key] = spans
		}
	}
	return result
}

// NotFrom has those that others wrote.
func (s Set) NotFrom(uuid string) Set { return s.Minus(s.From(uuid)) }
