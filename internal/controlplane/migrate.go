package controlplane

import (
	"context"
	"fmt"
	"os"
	"time"

	"berth.dev/berth/internal/controlplane/options"
	"berth.dev/berth/internal/controlplane/pki"
)

// upgradeDataDir raises the directory's format and release, once it has saved a snapshot that the earlier berth can restore.
func upgradeDataDir(ctx context.Context, o options.Options) (*pki.Keys, error) {
	keys, err := pki.Load(o.Dir)
	if err != nil {
		return nil, err
	}
	if o.Dir.IsUpgrade() && o.Snapshots != nil {
		path, err := saveBeforeUpgrade(ctx, o)
		if err != nil {
			return nil, fmt.Errorf("%s was not upgraded, since its snapshot cannot be saved first: %w; "+
				"--snapshot-dir names another folder for it", o.Dir, err)
		}
		fmt.Fprintf(o.Out, "Before upgrading the data directory, berth has saved it to %s. Delete that when you will not go back.\n", path)
	}
	if o.Dir.HasOlderFormat() {
		removeReleasedFiles(keys)
		// This comes before the format is raised, so that the next start goes on with a migration that was killed.
		keys, err = keys.RequireReencryption()
		if err != nil {
			return nil, err
		}
	}
	return keys, o.Dir.SaveVersion()
}

func saveBeforeUpgrade(ctx context.Context, o options.Options) (path string, _ error) {
	content, err := SaveSnapshot(ctx, o.Dir, o.Log)
	if err != nil {
		return "", err
	}
	return o.Snapshots.Save("before-upgrade-", time.Now(), content)
}

// finishReencryption runs before the API server does, so that no write under an earlier key can still be on its way.
func (p *controlPlane) finishReencryption(ctx context.Context) error {
	if !p.certs.keys().NeedsReencryption {
		return nil
	}
	if _, err := p.reencrypt(ctx); err != nil {
		return err
	}
	p.needsPurge = true
	if err := p.purge(ctx); err != nil && ctx.Err() == nil {
		// The hub must start, or nobody could delete objects to make room.
		fmt.Fprintf(p.options.Out, "Warning: %v. berth tries again each minute.\n", err)
	}
	if p.needsPurge {
		return nil
	}
	if err := p.certs.changeKeys((*pki.Keys).DropPreviousEncryptionKeys); err != nil {
		return err
	}
	p.encryption.use(p.certs.keys().EncryptionKeys)
	return nil
}

// removeReleasedFiles deletes what the first release wrote for the API server at each start, which has a copy of the encryption key.
func removeReleasedFiles(keys *pki.Keys) {
	_ = os.Remove(keys.Path("authentication.yaml"))
	_ = os.Remove(keys.Path("encryption.yaml"))
}
