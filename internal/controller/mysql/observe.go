package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/google/uuid"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/kube"
)

// lines has a client for each cluster's members, by the version of its key.
type lines struct {
	cache, live client.Reader
	open        *lru.Cache
}

func newLines(cache, live client.Reader) *lines { return &lines{cache, live, lru.New(1 << 12)} }

func (l *lines) to(ctx context.Context, c specs.Cluster) (*member.Client, error) {
	key, known := client.ObjectKey{Namespace: c.Namespace, Name: c.KeyName()}, &metav1.PartialObjectMetadata{}
	known.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Secret"))
	if err := l.cache.Get(ctx, key, known); err != nil {
		return nil, err
	}
	version := string(known.UID) + known.ResourceVersion
	if line, isOpen := l.open.Get(version); isOpen {
		return line.(*member.Client), nil
	}
	secret := &corev1.Secret{}
	if err := l.live.Get(ctx, key, secret); err != nil {
		return nil, err
	}
	line, err := member.NewClient(member.Key(secret.Data[member.KeyFile]))
	if err == nil {
		l.open.Add(version, line)
	}
	return line, err
}

// survey is a cluster with what its members have said.
type survey struct {
	*workload

	record    *record
	following failover.Following
	// answers has one for each pod that was asked, by ordinal.
	answers map[int]answer
	// silences has how long each member's mysqld has not been heard, for a standby.
	silences map[int]time.Duration
}

type answer struct {
	state *member.State
	err   error
}

func (w *workload) pod(ordinal int) *corev1.Pod {
	if i := slices.IndexFunc(w.pods, func(pod *corev1.Pod) bool { return pod.Name == w.PodName(ordinal) }); i >= 0 {
		return w.pods[i]
	}
	return nil
}

// ask calls the members at once. One that has failed to answer in this survey is not waited for again.
func (s *survey) ask(call func(ordinal int, pod *corev1.Pod) (*member.State, error)) {
	var group sync.WaitGroup
	var mu sync.Mutex
	answers := map[int]answer{}
	for _, pod := range s.pods {
		ordinal, isMember := s.Ordinal("", pod.Name)
		if !isMember || pod.Status.PodIP == "" {
			continue
		}
		last := s.answers[ordinal]
		group.Go(func() {
			if last.err == nil {
				last.state, last.err = call(ordinal, pod)
				if last.err == nil && last.state.Ordinal != ordinal {
					last = answer{err: errors.New("another member has its address")}
				}
			}
			mu.Lock()
			defer mu.Unlock()
			answers[ordinal] = last
		})
	}
	group.Wait()
	s.answers = answers
}

func (s *survey) askStates(ctx context.Context, line *member.Client) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	s.ask(func(_ int, pod *corev1.Pod) (*member.State, error) { return line.State(ctx, pod.Status.PodIP) })
}

// isApplied reports whether the StatefulSet follows the present spec, which the members then may too.
func (w *workload) isApplied(set *appsv1.StatefulSet) bool {
	return set != nil && set.Annotations[specs.GenerationAnnotation] == strconv.FormatInt(w.Generation, 10)
}

func (s *survey) snapshot() failover.Snapshot {
	term := s.record.term
	snapshot := failover.Snapshot{
		Term: term, Size: term.Members, Stop: s.Spec.Pause && term.Stopped, Rolling: s.IsSmart(), Following: s.following,
		Automatic: (term.Group && s.Spec.MySQL.AutoRecovery) || (!term.Group && s.Spec.Orchestrator.Enabled),
		NextGroup: uuid.NewSHA1(uuid.NameSpaceOID, fmt.Append(nil, s.record.UID, term.Epoch)).String(),
	}
	switch {
	case stopsInOrder(s.Cluster):
		snapshot.Size, snapshot.Rolling, snapshot.Stop = 1, false, term.Stopped || (term.Members == 1 && len(s.pods) <= 1)
	case s.isApplied(s.set):
		snapshot.Size, snapshot.Stop = int(s.Spec.MySQL.Size), s.Spec.Pause
	}
	count := term.Members
	for _, voter := range term.Voters {
		count = max(count, voter+1)
	}
	for _, pod := range s.pods {
		if ordinal, isMember := s.Ordinal("", pod.Name); isMember {
			count = max(count, ordinal+1)
		}
	}
	for ordinal := range count {
		snapshot.Members = append(snapshot.Members, s.member(ordinal))
	}
	return snapshot
}

func (s *survey) member(ordinal int) failover.Member {
	m := failover.Member{Ordinal: ordinal, Name: s.PodName(ordinal), Gone: true, Silence: s.silences[ordinal]}
	pod := s.pod(ordinal)
	if pod == nil {
		m.Absence = fmt.Sprintf("pod %s has not been made: see kubectl describe statefulset %s", m.Name, s.NameOf(specs.MySQL))
		return m
	}
	said, fault := s.answers[ordinal], kube.PodOutcome(pod)
	m.Exists, m.Address, m.Terminating, m.Request = true, pod.Status.PodIP, pod.DeletionTimestamp != nil, failover.Request(pod.Annotations[failover.RequestAnnotation])
	m.Outdated = s.set != nil && s.set.Status.ObservedGeneration == s.set.Generation && pod.Labels[appsv1.StatefulSetRevisionLabel] != s.set.Status.UpdateRevision
	m.Gone, m.Absence = m.Address == "" || errors.Is(said.err, syscall.ECONNREFUSED), fault.Message
	switch {
	case said.err == nil && said.state != nil:
		m.State, m.Seen = *said.state, true
	case fault.Reason == "" || (fault.Reason == kube.ReasonStarting && !m.Gone):
		m.Absence = fmt.Sprintf("%s does not answer (%s)", m.Name, briefly(said.err))
	default:
		m.Stuck = fault.Reason != kube.ReasonStarting && fault.Reason != kube.ReasonStopping
	}
	return m
}

// briefly leaves out ports and the like, which would make each failure a new status.
func briefly(err error) string {
	if timeout, ok := errors.AsType[interface {
		error
		Timeout() bool
	}](err); ok && timeout.Timeout() {
		return "timed out"
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fmt.Sprint(err)
}
