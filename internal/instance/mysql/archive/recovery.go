package archive

import (
	"errors"
	"slices"
	"time"

	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

const (
	reasonGap = "GapInBinaryLogs"
	// ReasonBeyond is that of a target which the archive does not reach, or not yet.
	ReasonBeyond = "TargetBeyondArchive"
)

// IsBeyond reports whether an error may go away once more binary logs are archived.
func IsBeyond(err error) bool { return hasReason(err, ReasonBeyond) }

func hasReason(err error, reason string) bool {
	failure, isFailure := errors.AsType[*member.Failure](err)
	return isFailure && failure.Reason == reason
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// SegmentAt returns the segment whose Before, with its transactions up to a time, is what the cluster then had.
func SegmentAt(segments []Segment, at time.Time) (Segment, error) {
	i := len(segments) - 1
	for i >= 0 && segments[i].From.After(at) {
		i--
	}
	switch {
	case len(segments) == 0:
		return Segment{}, member.Fail(ReasonBeyond, "no binary logs of the backup's cluster are archived there")
	case i < 0:
		return Segment{}, member.Fail(reasonGap, "the archived binary logs begin at %s", formatTime(segments[0].From))
	case !at.After(segments[i].Until):
	case i == len(segments)-1:
		return Segment{}, member.Fail(ReasonBeyond, "the archived binary logs end at %s", formatTime(segments[i].Until))
	case !segments[i+1].Before.Equal(segments[i].After) || segments[i+1].Restore != segments[i].Restore:
		return Segment{}, member.Fail(reasonGap, "what was committed between %s and %s is not archived: choose a time outside that",
			formatTime(segments[i].Until), formatTime(segments[i+1].From))
	}
	return segments[i], nil
}

// SegmentsToReplay returns the segments that lead from what a backup has to what is wanted, in the order to apply them.
// Unless skipping is allowed, nothing that came before a wanted transaction may be left out.
func SegmentsToReplay(segments []Segment, have, wanted gtid.Set, skipping bool) (route []Segment, _ error) {
	for missing := wanted.Minus(have); !missing.IsZero(); missing = wanted.Minus(have) {
		helps := func(s Segment) bool { return s.Data != nil && !missing.Intersection(s.After.Minus(s.Before)).IsZero() }
		i := slices.IndexFunc(segments, func(s Segment) bool { return helps(s) && missing.Intersection(s.Before).IsZero() })
		if i < 0 {
			return nil, gapIn(segments, missing)
		}
		if left := segments[i].Before.Minus(wanted).Minus(have); !left.IsZero() && !skipping {
			return nil, LeftOut(left)
		}
		route = append(route, segments[i])
		have = have.Union(wanted.Intersection(segments[i].After))
		// A segment that comes earlier and was passed over may be of use now, but most are not.
		for len(segments) > 0 && !helps(segments[0]) {
			segments = segments[1:]
		}
	}
	return route, nil
}

// LeftOut is the failure for transactions that a target passes over.
func LeftOut(left gtid.Set) error {
	return member.Fail("TargetLeavesOut",
		"pitr.gtid leaves out %s, which came before what it has: add that, or set pitr.force to skip it", left)
}

func gapIn(segments []Segment, missing gtid.Set) error {
	var known, archived gtid.Set
	for _, s := range segments {
		known = known.Union(s.After)
		if s.Data != nil {
			archived = archived.Union(s.After.Minus(s.Before))
		}
	}
	if lost := missing.Intersection(known).Minus(archived); !lost.IsZero() {
		return member.Fail(reasonGap, "the archive lacks the transactions %s: choose an earlier target, or a later backup", lost)
	}
	return member.Fail(ReasonBeyond, "the archive does not reach the transactions %s", missing.Minus(archived))
}
