package backup

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/conditions"
	"berth.dev/berth/internal/instance/mysql/archive"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/reconcile"
)

const (
	// archivePeriod is how often the members are told where binary logs go, which one that restarts has forgotten.
	archivePeriod             = 5 * time.Second
	defaultCheckpointInterval = 30 * time.Second
)

// archiveBinlogs has the members archive as backup.pitr asks, and reports in the condition Archiving.
// It returns failures, and the wait or the stall that it has reported.
func (s *syncer) archiveBinlogs(ctx context.Context) error {
	if !s.policy().PITR.Enabled {
		s.stopArchiving(ctx)
		return nil
	}
	s.pass.RequeueAfter(archivePeriod)
	config, err := s.archivingConfig(ctx)
	if reconcile.IsFailure(err) {
		return err
	}
	if err == nil {
		state, _ := s.configureArchiving(ctx, config)
		s.setRestorable(state)
		err = checkArchive(state)
	}
	if err != nil {
		outcome := reconcile.OutcomeOf(err)
		s.cluster.Status.BinlogServer.State = perconav1.StateInitializing
		conditions.Of(s.cluster).Set(conditions.Archiving, false, outcome.Reason, outcome.Message)
		return err
	}
	destination := destinationIn(*config.To, archive.LogsOf(s.key.String()))
	s.cluster.Status.BinlogServer.State = perconav1.StateReady
	conditions.Of(s.cluster).Set(conditions.Archiving, true, "Archiving",
		fmt.Sprintf("the primary sends its binary logs to %s every %s", destination, config.Interval))
	return nil
}

// stopArchiving removes the condition only once all members have been told, since that is how the next pass knows to tell them.
func (s *syncer) stopArchiving(ctx context.Context) {
	if meta.FindStatusCondition(s.cluster.Status.Conditions, conditions.Archiving) == nil {
		return
	}
	if _, reachedAll := s.configureArchiving(ctx, member.Archiving{}); !reachedAll {
		s.pass.RequeueAfter(archivePeriod)
		return
	}
	conditions.Of(s.cluster).Remove(conditions.Archiving)
	s.cluster.Status.Restorable = nil
	s.cluster.Status.BinlogServer = perconav1.ComponentStatus{}
}

func (s *syncer) archivingConfig(ctx context.Context) (member.Archiving, error) {
	policy := s.policy()
	location, err := s.resolveBinlogStorage(ctx, policy)
	if err != nil {
		return member.Archiving{}, err
	}
	interval := defaultCheckpointInterval
	if server := policy.PITR.BinlogServer; server != nil {
		interval, err = time.ParseDuration(server.CheckpointInterval)
		if err != nil || interval < time.Second {
			return member.Archiving{}, conditions.Invalid("backup.pitr.binlogServer.checkpointInterval must be a second or more, such as 30s")
		}
	}
	return member.Archiving{To: &location, Interval: interval, Retention: binlogRetention(policy, s.backups, s.restores)}, nil
}

// configureArchiving tells every member, so that one which a group elects while berth is away archives too.
// It returns what the primary says.
func (s *syncer) configureArchiving(ctx context.Context, config member.Archiving) (primary member.ArchiveState, reachedAll bool) {
	callCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	states := s.states(ctx)
	reachedAll = len(states) == len(s.responses)
	for ordinal, state := range states {
		response, err := s.members.Archive(callCtx, s.addressOf(ordinal), config)
		if err != nil {
			reachedAll = false
		} else if state.Writable {
			primary = *response
		}
	}
	return primary, reachedAll
}

func checkArchive(state member.ArchiveState) error {
	switch {
	case state.LastError != "":
		return reconcile.Waiting("ArchiveFailing", "%s", state.LastError)
	case state.Until.IsZero():
		return reconcile.Waiting(conditions.ReasonNoPrimary, "no primary has archived its binary logs yet")
	}
	return nil
}

// setRestorable leaves the window as it was while no primary says how far it has archived.
func (s *syncer) setRestorable(state member.ArchiveState) {
	if !state.Until.IsZero() {
		s.cluster.Status.Restorable = restorableWindow(restorableBackups(s.backups, s.restores), state)
	}
}

// restorableWindow begins with the oldest backup that the archive continues with no gap. It is nil if there is none.
func restorableWindow(backups []*perconav1.PerconaServerMySQLBackup, state member.ArchiveState) *perconav1.Window {
	for _, backup := range backups {
		if from := backup.Status.RestorableFrom; from.After(state.ContinuousSince) && !from.After(state.Until) {
			return &perconav1.Window{From: *from, Until: metav1.NewTime(state.Until).Rfc3339Copy()}
		}
	}
	return nil
}
