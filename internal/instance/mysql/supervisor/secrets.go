package supervisor

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"berth.dev/berth/internal/instance/mysql/member"
)

func readKey() (member.Key, error) {
	content, err := os.ReadFile(filepath.Join(member.KeyDir, member.KeyFile))
	return member.Key(content), err
}

func readCertificates() (all []byte) {
	for _, name := range []string{"ca.crt", "tls.crt"} {
		// A file that cannot be read counts as a change, and mysqld keeps what it has.
		content, _ := os.ReadFile(filepath.Join(member.TLSDir, name))
		all = append(all, content...)
	}
	return all
}

// watchSecrets follows the files that the kubelet keeps up to date.
func (i *instance) watchSecrets(ctx context.Context) {
	loaded := readCertificates()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(2 * time.Second):
		}
		if key, err := readKey(); err == nil && key != "" && key != i.server.controlKey() {
			i.server.mu.Lock()
			i.server.key = key
			i.server.mu.Unlock()
			i.server.kill("the control key has changed, and with it the password for replication")
		}
		if now := readCertificates(); !bytes.Equal(now, loaded) && i.server.state().up {
			reloadCtx, cancel := context.WithTimeout(ctx, 5*time.Second)
			if err := i.exec(reloadCtx, "ALTER INSTANCE RELOAD TLS"); err != nil {
				slog.Warn("The new certificate is not loaded", "error", err)
			} else {
				slog.Info("Loaded the new certificate")
				loaded = now
			}
			cancel()
		}
	}
}
