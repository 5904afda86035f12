package engine

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"berth.dev/berth/internal/controller/gslb/source"
)

// lookup is what one or more host names resolve to. A failure leaves the addresses as they were.
type lookup struct {
	addresses []netip.Addr
	failure   string
	// done is false until each name has been tried once.
	done bool
}

func (e *Engine) checkLookup(ctx context.Context, name string, before lookup) checkResult[lookup] {
	addresses, err := e.config.Edge.Resolve(ctx, name)
	if err == nil && len(addresses) == 0 {
		err = fmt.Errorf("%s has no address", name)
	}
	if err != nil {
		return checkResult[lookup]{
			state:   lookup{addresses: before.addresses, failure: err.Error(), done: true},
			changed: before.failure != err.Error(),
			pause:   retryPeriod,
		}
	}
	return checkResult[lookup]{
		state:   lookup{addresses: addresses, done: true},
		changed: before.failure != "" || !slices.Equal(addresses, before.addresses),
		pause:   e.config.LookupPeriod,
	}
}

// resolve takes addresses and host names, and returns all their addresses. It reports whether each name has some.
func (r *readSet) resolve(texts []string) (all lookup, isComplete bool) {
	all.done = true
	isComplete = true
	for _, text := range texts {
		if addresses, err := source.ParseAddresses([]string{text}); err == nil {
			all.addresses = append(all.addresses, addresses...)
			continue
		}
		r.hostNames = append(r.hostNames, text)
		found := r.engine.lookups.get(r, text, func() lookup { return lookup{} })
		all.addresses = append(all.addresses, found.addresses...)
		all.done = all.done && found.done
		isComplete = isComplete && len(found.addresses) > 0
		if found.failure != "" {
			all.failure = found.failure
		}
	}
	all.addresses = source.Sorted(all.addresses)
	return all, isComplete
}
