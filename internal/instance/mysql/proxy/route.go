package proxy

import (
	"maps"
	"slices"
	"time"

	"berth.dev/berth/internal/instance/mysql/member"
)

const (
	// quietAfter is two missed answers. A member that is quiet gives way to another primary.
	quietAfter = 1200 * time.Millisecond
	// lostAfter outlasts a stall, which is to cost no client its connection.
	lostAfter = 6 * time.Second
)

// report is a member's last word.
type report struct {
	member.Role

	at time.Time
}

// route has members' addresses.
type route struct {
	writer  string
	readers []string
}

// routeFor picks the primary of the latest epoch. It takes the reads only if no replica can.
func routeFor(reports map[string]report, writer string, now time.Time) (r route) {
	rank := func(address string) []int64 {
		number := map[bool]int64{true: 1}
		return []int64{reports[address].Epoch, number[now.Sub(reports[address].at) < quietAfter], number[address == writer]}
	}
	var standbys []string
	for _, address := range slices.Sorted(maps.Keys(reports)) {
		switch said := reports[address]; {
		case now.Sub(said.at) > lostAfter:
		case said.Writable && (r.writer == "" || slices.Compare(rank(address), rank(r.writer)) > 0):
			r.writer = address
		case said.Readable && said.Standby:
			standbys = append(standbys, address)
		case said.Readable && !said.Writable:
			r.readers = append(r.readers, address)
		}
	}
	// A standby has no primary. One of its members takes that port, so that an application can read with its usual binding.
	if r.writer == "" && len(standbys) > 0 {
		return route{slices.MaxFunc(standbys, func(a, b string) int { return slices.Compare(rank(a), rank(b)) }), standbys}
	}
	if len(r.readers) == 0 && r.writer != "" {
		r.readers = []string{r.writer}
	}
	return r
}
