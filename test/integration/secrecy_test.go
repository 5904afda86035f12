package integration

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"filippo.io/age"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controlplane/hubapi"
	"berth.dev/berth/test/harness"
)

// filesWith lists those below the folder that have the text, as it is or in base64.
func filesWith(t testing.TB, folder, text string) (paths []string) {
	t.Helper()
	harness.Must(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(text)) || bytes.Contains(content, []byte(base64.RawStdEncoding.EncodeToString([]byte(text)))) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func TestSecretsAreNowhereOnTheHubsDisk(t *testing.T) {
	f := rolloutFixture(t, "", "a")
	password := "sesame-" + f.Namespace + "-open"
	f.apply("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: %s}}", password)
	f.apply("%s", configMapYAML("plain", "plain-"+f.Namespace))
	// The refusal quotes the value.
	err := f.tryApply("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {p: [" + password + "]}}")
	f.Must(harness.Contains(fmt.Sprint(err), password))
	f.replicaSet("", "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $ID}, stringData: {password: "+password+"}}")
	f.awaitHolding(password, "a")
	f.reportOn("a", true)
	f.awaitReplicaSet("Ready=True/Complete")
	f.Must(
		harness.Equal("a ConfigMap is found", len(filesWith(t, f.Hub.Dir, "plain-"+f.Namespace)) > 0, true),
		harness.Equal("files with the password", filesWith(t, f.Hub.Dir, password), nil),
	)
}

func TestHistorySaysWhoChangedAnObject(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	ana := f.team("shop")
	admin := f.in(ana.Namespace)
	ana.place("")
	ana.place("")
	admin.Must(admin.tryApply(placementYAML("numberOfClusters: 5"), client.DryRunAll))
	admin.place("numberOfClusters: 2")
	ana.Kubectl("delete", "placement", "p")

	var changes []string
	f.Eventually(func() error {
		var history hubapi.History
		f.Must(json.Unmarshal([]byte(ana.Berth("history", "placement/p", "-o", "json").Succeeded(t)), &history))
		changes = nil
		for _, change := range history.Changes {
			if change.Subresource == "" {
				changes = append(changes, strings.Join(append([]string{change.User, change.Action}, change.Fields...), " "))
			}
		}
		user := ana.Namespace + "-ana"
		return harness.Equal("changes", changes, []string{user + " created", "berth-admin changed spec.numberOfClusters", user + " deleted"})
	})
	ana.Berth("history", "placement/p", "-n", f.Namespace).Refused(t, "may not see its history")
}

func TestSnapshotsAreScheduledEncryptedAndPruned(t *testing.T) {
	t.Parallel()
	identity, err := age.GenerateX25519Identity()
	harness.Must(t, err)
	other, err := age.GenerateX25519Identity()
	harness.Must(t, err)
	folder := t.TempDir()
	foreign := filepath.Join(folder, "hub-other-20200101-000000.snapshot")
	harness.Must(t, os.WriteFile(foreign, nil, 0o600))
	f := setUp(t, ownHub(t, "--controllers=none", "--snapshot-schedule=@every 1s", "--snapshot-keep=2", "--snapshot-dir", folder,
		"--snapshot-recipient", identity.Recipient().String()))
	f.apply("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: hunter2}}")
	seen := sets.New[string]()
	var saved []string
	f.Eventually(func() error {
		saved, _ = filepath.Glob(filepath.Join(folder, "*.age"))
		return errors.Join(harness.Equal("enough were saved", seen.Insert(saved...).Len() > 4, true), harness.Equal("kept", len(saved), 2))
	})
	address, _, _ := strings.Cut(f.Hub.Page(t), "#")
	_, metrics := askPage(t, http.MethodGet, address+"metrics", "", "")
	f.Must(
		harness.Contains(metrics, "\nberth_snapshot_age_seconds ", `berth_certificate_expiry_timestamp_seconds{certificate="api-server"`),
		lacks(metrics, "berth_snapshot_age_seconds +Inf"),
	)
	f.Hub.Stop(syscall.SIGINT)
	saved, _ = filepath.Glob(filepath.Join(folder, "*.age"))
	_, err = os.Stat(foreign)
	f.Must(err, harness.Equal("files with a key", filesWith(t, folder, "PRIVATE KEY"), nil))

	dir := filepath.Join(t.TempDir(), "restored")
	restore := []string{"snapshot", "restore", saved[len(saved)-1], "--data-dir", dir}
	harness.RunBerth(t, restore...).Refused(t, "--identity")
	harness.RunBerth(t, append(restore, "--identity", harness.WriteFile(t, "key", other.String()))...).Refused(t, "another key")
	harness.RunBerth(t, append(restore, "--identity", harness.WriteFile(t, "key", "\ufeff"+identity.String()+"\r\n"))...).Succeeded(t)
	f.Hub = harness.MustUp(t, dir, "--controllers=none")
	f.Must(harness.Equal("the Secret", string(harness.Find[corev1.Secret](f, "s").Data["password"]), "hunter2"))
}
