//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"berth.dev/berth/test/harness"
)

// ledger writes numbered rows until it is closed, and remembers which were acknowledged.
type ledger struct {
	database

	stop    context.CancelFunc
	writers sync.WaitGroup

	mu   sync.Mutex
	acks []ack
	// failures counts the writes through the proxy that were not acknowledged.
	failures int
}

type ack struct {
	row          int64
	member       string
	viaProxy     bool
	began, ended time.Time
}

var lastRow atomic.Int64

// openLedger has two writers go through the proxy. With direct, one more tries each member, as a client with a stale address would.
func (d database) openLedger(direct bool) *ledger {
	d.Helper()
	app := d.bound("app")
	d.awaitAnswer(app, "CREATE TABLE IF NOT EXISTS ledger (id BIGINT PRIMARY KEY)", "")
	ctx, stop := context.WithCancel(context.Background())
	l := &ledger{database: d, stop: stop}
	d.Cleanup(func() { stop(); l.writers.Wait() })
	for range 2 {
		l.writers.Go(func() { l.write(ctx, true, func() login { return app }) })
	}
	for _, pod := range d.members() {
		if direct {
			l.writers.Go(func() { l.write(ctx, false, func() login { return app.at(d.pod(pod).Status.PodIP, 3306) }) })
		}
	}
	l.awaitWrite(time.Now(), "")
	return l
}

func (l *ledger) write(ctx context.Context, viaProxy bool, way func() login) {
	pause := 200 * time.Millisecond
	if viaProxy {
		pause /= 10
	}
	for ; ctx.Err() == nil; time.Sleep(pause) {
		connection, end, err := way().session(ctx)
		if err != nil {
			continue
		}
		var member string
		for err = connection.QueryRowContext(ctx, "SELECT @@hostname").Scan(&member); err == nil; time.Sleep(20 * time.Millisecond) {
			one := ack{row: lastRow.Add(1), member: member, viaProxy: viaProxy, began: time.Now()}
			_, err = connection.ExecContext(ctx, fmt.Sprintf("INSERT INTO ledger VALUES (%d)", one.row))
			l.mu.Lock()
			one.ended = time.Now()
			if err == nil {
				l.acks = append(l.acks, one)
			} else if viaProxy && ctx.Err() == nil {
				l.failures++
			}
			l.mu.Unlock()
			if !viaProxy && err != nil && strings.Contains(err.Error(), "read-only") {
				time.Sleep(50 * time.Millisecond)
				err = nil
			}
		}
		end()
	}
}

// awaitWrite returns the first write through the proxy that began after a time, and that a member other than the named one acknowledged.
func (l *ledger) awaitWrite(after time.Time, notBy string) (first ack) {
	l.Helper()
	l.Eventually(func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		i := slices.IndexFunc(l.acks, func(a ack) bool { return a.viaProxy && a.began.After(after) && a.member != notBy })
		if i < 0 {
			return errors.New("no write is acknowledged")
		}
		first = l.acks[i]
		return nil
	})
	return first
}

// close waits for the cluster to be whole and to take a further write, and checks the books. It returns the primaries, in order.
func (l *ledger) close(mostPrimaries int) (primaries []string) {
	l.Helper()
	l.awaitHealthy()
	l.awaitWrite(time.Now(), "")
	l.stop()
	l.writers.Wait()
	// Two members that both acknowledged writes would take turns here.
	slices.SortFunc(l.acks, func(a, b ack) int { return a.began.Compare(b.began) })
	for _, one := range l.acks {
		primaries = append(primaries, one.member)
	}
	primaries = slices.Compact(primaries)
	if len(primaries) > mostPrimaries {
		l.Fatalf("writes were acknowledged by %v in turn, and only %d primaries are expected", primaries, mostPrimaries)
	}
	l.checkRows(l.members()...)
	l.Logf("%d rows acknowledged by %v, and %d writes failed", len(l.acks), primaries, l.failures)
	return primaries
}

// checkRows waits until the members have the same rows, with every acknowledged one among them.
func (l *ledger) checkRows(members ...string) {
	l.Helper()
	l.mu.Lock()
	acks := slices.Clone(l.acks)
	l.mu.Unlock()
	query := fmt.Sprintf("SELECT id FROM shop.ledger WHERE id <= %d ORDER BY id", lastRow.Load())
	var rows []string
	l.Eventually(func() error {
		var all []string
		for _, pod := range members {
			ids, err := l.on(pod).query(query)
			all, rows = append(all, ids), strings.Fields(ids)
			if err != nil {
				return err
			}
		}
		return harness.Equal("different sets of rows", len(slices.Compact(all)), 1)
	})
	has := map[string]bool{}
	for _, row := range rows {
		has[row] = true
	}
	for _, one := range acks {
		if !has[strconv.FormatInt(one.row, 10)] {
			l.Fatalf("row %d, which %s acknowledged at %s, is lost", one.row, one.member, one.ended.Format(time.StampMilli))
		}
	}
}
