package manifest

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
)

const (
	// maxInput is for all the files of one command. An export of 10,000 servers is about 30 MiB.
	maxInput = 256 << 20
	// maxPiece bounds what is parsed at once, which takes many times its size in memory. The largest CRDs are about 1 MiB.
	maxPiece = 8 << 20
	// maxDepth is several times that of a CRD that holds a pod's schema.
	maxDepth = 200
	// maxObjects and maxValues bound the memory that the objects take.
	maxObjects = 200_000
	maxValues  = 10_000_000
	// maxAliased is lower, since a few lines can stand for that many values.
	maxAliased = 1_000_000
	// maxFaults is how many faults an error lists.
	maxFaults = 40
)

var (
	errTooMuchInput   = fmt.Errorf("the manifests are larger than %d MiB in all: apply them in parts", maxInput>>20)
	errTooManyObjects = fmt.Errorf("the manifests have more than %d objects in all: apply them in parts", maxObjects)
	errTooManyValues  = fmt.Errorf("the manifests have more than %d million values in all: apply them in parts", maxValues/1_000_000)
	errTooManyAliased = fmt.Errorf("the manifests' aliases expand to more than %d million values in all: use fewer, or apply them in parts", maxAliased/1_000_000)
	errTooManyFaults  = fmt.Errorf("berth stopped reading after %d faults", maxFaults)
	errPieceTooLarge  = fmt.Errorf("it is larger than %d MiB, which only a List as kubectl writes it may be: put --- between its objects", maxPiece>>20)
	errTooDeep        = fmt.Errorf("it is nested more than %d levels deep: look for brackets that are not closed", maxDepth)
	errAliasBomb      = fmt.Errorf("its aliases expand to more than %d MiB: use fewer, or split the document", maxPiece>>20)
	errAliasLoop      = errors.New("an alias is inside its own anchor: remove it")
)

// extent is what a node amounts to once its aliases are expanded. Aliased counts the values that come of that.
type extent struct{ bytes, values, aliased, depth int }

// extents has those of anchors, so that each is measured once however often it is used.
type extents map[*yaml.Node]extent

// measure refuses a node that would be too large or too deep, without expanding it.
func (known extents) measure(node *yaml.Node, depth int) (extent, error) {
	if node.Kind == yaml.AliasNode {
		// An anchor comes before its aliases, so it is unknown only while it is being measured.
		size, isKnown := known[node.Alias]
		if !isKnown {
			return size, lineError(node.Line, errAliasLoop)
		} else if depth+size.depth > maxDepth {
			return size, lineError(node.Line, errTooDeep)
		}
		size.aliased = size.values
		return size, nil
	}
	if depth >= maxDepth {
		return extent{}, lineError(node.Line, errTooDeep)
	}
	size := extent{bytes: len(node.Value) + 1, values: 1, depth: 1}
	for i, child := range node.Content {
		inner, err := known.measure(child, depth+1)
		if err != nil {
			return size, err
		}
		if isKey := node.Kind == yaml.MappingNode && i%2 == 0; !isKey {
			size.values += inner.values
		}
		size.bytes, size.aliased, size.depth = size.bytes+inner.bytes, size.aliased+inner.aliased, max(size.depth, inner.depth+1)
		if size.bytes > maxPiece && len(known) > 0 {
			return size, lineError(child.Line, errAliasBomb)
		}
	}
	if node.Anchor != "" {
		known[node] = size
	}
	return size, nil
}
