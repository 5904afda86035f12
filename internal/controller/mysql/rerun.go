package mysql

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/status"
)

const (
	// runAsAnnotation has the UID under which a job was taken up. Unlike the status, it comes along with a copy.
	runAsAnnotation  = "berth.dev/run-as"
	reasonAlreadyRun = "AlreadyRun"
	// rememberedRestores bounds the record.
	rememberedRestores = 1000
)

var alreadyRun = status.Stalled(reasonAlreadyRun, "it was begun elsewhere or before, and is not run again: to run it anew, make one with another name and without the annotation %s", runAsAnnotation)

// isCopy reports whether a job that has no end in its status was begun as another object, or by Percona's operator, which counts no attempts.
func (j job) isCopy() bool {
	uid, isMarked := j.GetAnnotations()[runAsAnnotation]
	switch j.status.State {
	case "":
		return isMarked
	case perconav1.JobStarting, perconav1.JobRunning:
		return j.status.Attempts == 0 || (isMarked && uid != string(j.GetUID()))
	}
	return false
}

func (j job) markAsRun() {
	j.SetAnnotations(objectmeta.Merged(map[string]string{runAsAnnotation: string(j.GetUID())}, j.GetAnnotations()))
}

// reportCopy sets no state: an import is about to bring the true one, and a schedule deletes backups that have failed.
func (p *archiving) reportCopy(ctx context.Context, j job) error {
	return kube.UpdateStatus(ctx, p.live, j.Object, func() { j.conditions().Record(alreadyRun) })
}

// fingerprint tells a restore that is made again from its manifest, as by a tool that keeps a repository applied.
func fingerprint(restore *perconav1.PerconaServerMySQLRestore) string {
	// This type always encodes.
	spec, _ := json.Marshal(restore.Spec)
	return fmt.Sprintf("%.8x", sha256.Sum256(append(spec, restore.Name...)))
}

func (r *record) hasRestored(restore *perconav1.PerconaServerMySQLRestore) bool {
	return slices.Contains(strings.Fields(r.restores), fingerprint(restore))
}

// noteRestore takes effect with the next term that is stored.
func (r *record) noteRestore(restore *perconav1.PerconaServerMySQLRestore) {
	all := append(strings.Fields(r.restores), fingerprint(restore))
	r.restores = strings.Join(all[max(len(all)-rememberedRestores, 0):], " ")
}
