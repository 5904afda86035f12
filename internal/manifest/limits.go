package manifest

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
)

const (
	// maxInput is for all the files of one command. An export of 10,000 servers is about 30 MiB.
	maxInput = 256 << 20
	// maxChunk bounds what is parsed at once, which takes many times its size in memory. The largest CRDs are about 1 MiB.
	maxChunk = 8 << 20
	// maxDepth is several times that of a CRD that holds a pod's schema.
	maxDepth = 200
	// maxObjects and maxValues bound the memory that the objects take.
	maxObjects = 200_000
	maxValues  = 10_000_000
	// maxAliased is lower, since a few lines can stand for that many values.
	maxAliased = 1_000_000
	// maxErrors is how many errors are listed before reading stops.
	maxErrors = 40
)

var (
	errTooMuchInput   = fmt.Errorf("the manifests are larger than %d MiB in all: apply them in parts", maxInput>>20)
	errTooManyObjects = fmt.Errorf("the manifests have more than %d objects in all: apply them in parts", maxObjects)
	errTooManyValues  = fmt.Errorf("the manifests have more than %d million values in all: apply them in parts", maxValues/1_000_000)
	errTooManyAliased = fmt.Errorf("the manifests' aliases expand to more than %d million values in all: use fewer, or apply them in parts",
		maxAliased/1_000_000)
	errTooManyErrors = fmt.Errorf("berth stopped reading after %d errors", maxErrors)
	errChunkTooLarge = fmt.Errorf("it is larger than %d MiB, which only a List as kubectl writes it may be: put --- between its objects",
		maxChunk>>20)
	errTooDeep   = fmt.Errorf("it is nested more than %d levels deep: look for brackets that are not closed", maxDepth)
	errAliasBomb = fmt.Errorf("its aliases expand to more than %d MiB: use fewer, or split the document", maxChunk>>20)
	errAliasLoop = errors.New("an alias is inside its own anchor: remove it")
)

// expandedSize is what a node amounts to once its aliases are expanded.
type expandedSize struct {
	bytes  int
	values int
	// aliased counts those of the values that come from aliases.
	aliased int
	depth   int
}

// anchorSizes has the size of each anchor, so that each is measured once however often it is used.
type anchorSizes map[*yaml.Node]expandedSize

// measure refuses a node that would be too large or too deep, without expanding it.
func (known anchorSizes) measure(node *yaml.Node, depth int) (expandedSize, error) {
	if node.Kind == yaml.AliasNode {
		// An anchor comes before its aliases, so it is unknown only while it is being measured.
		size, isKnown := known[node.Alias]
		if !isKnown {
			return size, lineError(node.Line, errAliasLoop)
		}
		if depth+size.depth > maxDepth {
			return size, lineError(node.Line, errTooDeep)
		}
		size.aliased = size.values
		return size, nil
	}
	if depth >= maxDepth {
		return expandedSize{}, lineError(node.Line, errTooDeep)
	}
	size := expandedSize{bytes: len(node.Value) + 1, values: 1, depth: 1}
	for i, child := range node.Content {
		inner, err := known.measure(child, depth+1)
		if err != nil {
			return size, err
		}
		if isKey := node.Kind == yaml.MappingNode && i%2 == 0; !isKey {
			size.values += inner.values
		}
		size.bytes += inner.bytes
		size.aliased += inner.aliased
		size.depth = max(size.depth, inner.depth+1)
		if size.bytes > maxChunk && len(known) > 0 {
			return size, lineError(child.Line, errAliasBomb)
		}
	}
	if node.Anchor != "" {
		known[node] = size
	}
	return size, nil
}
