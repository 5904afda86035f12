package manager

import (
	"context"
	"errors"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/uninstall"
	"berth.dev/berth/internal/install/finalizers"
)

// undoUninstall reverts what an uninstall has done to users' objects, before the controllers see them.
// What fails is tried again at the next start.
func (m *Manager) undoUninstall(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	groups := m.options.Controllers.Groups()
	err := finalizers.Restore(limited, m.liveClient, groups)
	if slices.Contains(groups, perconav1.GroupVersion.Group) {
		err = errors.Join(err, uninstall.RemoveStandaloneConfigs(limited, m.liveClient))
	}
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Cannot undo all of an earlier uninstall")
	}
}
