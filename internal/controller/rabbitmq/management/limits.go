package management

import "context"

// Limits are by their names on the broker, such as max-connections.
type Limits map[string]int32

// limitsEntry is how the broker lists those of a virtual host or of a user.
type limitsEntry struct {
	Vhost, User string
	Value       Limits
}

func limitsByName(ctx context.Context, c *Client, path string) (map[string]Limits, error) {
	entries, err := get[[]limitsEntry](ctx, c, path)
	if err != nil {
		return nil, err
	}
	limits := map[string]Limits{}
	for _, entry := range entries {
		// An entry has only one of the two names.
		limits[entry.Vhost+entry.User] = entry.Value
	}
	return limits, nil
}

// declare sets these limits on a virtual host or a user, and removes all others.
func (l Limits) declare(ctx context.Context, c *Client, collection, name string) error {
	found, err := limitsByName(ctx, c, Path(collection, name))
	if err != nil {
		return err
	}
	for limit := range found[name] {
		if _, wanted := l[limit]; wanted {
			continue
		}
		if err := c.Delete(ctx, Path(collection, name, limit)); err != nil {
			return err
		}
	}
	for limit, value := range l {
		if err := put(ctx, c, Path(collection, name, limit), map[string]int32{"value": value}); err != nil {
			return err
		}
	}
	return nil
}

func (d *differences) compareLimits(found, wanted Limits) {
	if len(found)+len(wanted) > 0 {
		compare(d, "limits", found, wanted)
	}
}
