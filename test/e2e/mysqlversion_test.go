//go:build e2e

package e2e

import (
	"testing"

	"berth.dev/berth/test/harness"
)

func TestUpgradeMySQLVersion(t *testing.T) {
	s := inCluster(t)
	old := s.otherVersion("mysql", "old")
	refused := map[string]string{s.otherVersion("mysql", "8.0"): "8.0.33", s.otherVersion("mysql", "9"): "9.6.0"}
	inBothModes(t, func(t *testing.T, d database) {
		step, setImage := d.steps(t), `{"spec": {"mysql": {"image": %q}}}`
		moveTo := func(image, version string) func(database) {
			return func(d database) {
				l := d.openLedger(false)
				d.patch(setImage, image)
				l.close(2)
				for _, pod := range d.members() {
					d.Must(harness.Equal("the version of "+pod, d.sql(d.on(pod), "SELECT @@version"), version))
				}
				d.Must(harness.Equal("status", d.cluster().Status.MySQL.Version, version))
			}
		}
		d.declareWith(old, "")
		step("another series is refused", func(d database) {
			d.awaitHealthy()
			d.Must(harness.Equal("version", d.cluster().Status.MySQL.Version, "8.4.0"))
			before, l := d.containerIDs(), d.openLedger(false)
			for image, version := range refused {
				d.patch(setImage, image)
				d.awaitCondition("Ready=False/VersionRefused", version)
			}
			d.patch(setImage, old)
			l.close(1)
			d.Eventually(func() error { return harness.Equal("pods", d.containerIDs(), before) })
		})
		step("up", moveTo("localhost/mysql:test", "8.4.2"))
		step("and back", moveTo(old, "8.4.0"))
		d.checkPermissions()
	})
}
