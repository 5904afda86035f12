package version

import (
	"slices"
	"testing"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/specs"
)

func TestVersionSteps(t *testing.T) {
	for chosen, isTaken := range map[string]bool{"8.4.5-5": true, "8.4.6-6": true, "8.4.4-4": false, "9.1.0": false, "": false} {
		if err := checkUpgrade("8.4.5-5", chosen, "image"); (err == nil) != isTaken {
			t.Errorf("to %q: %v", chosen, err)
		}
	}
	if checkUpgrade("8.4.5-5", "8.4.6-6", "") == nil {
		t.Error("a release with no image is taken")
	}
}

func TestOnlyAClearChoiceReplacesAnImage(t *testing.T) {
	cluster := specs.Cluster{PerconaServerMySQL: &perconav1.PerconaServerMySQL{}}
	cluster.Spec.Proxy.HAProxy = &perconav1.HAProxy{Enabled: true}
	cluster.Spec.Proxy.HAProxy.Image = "haproxy:old"
	cluster.Spec.PMM = &perconav1.PMM{Enabled: true, Image: "pmm:old"}
	setImages(cluster, matrix{
		MySQL:   releases{"8.4.6": {ImagePath: "mysql:new"}},
		HAProxy: releases{"2": {ImagePath: "haproxy:2"}, "3": {ImagePath: "haproxy:3"}},
		PMM:     releases{"3": {ImagePath: "pmm:new"}},
	})
	got := []string{cluster.Spec.MySQL.Image, cluster.Spec.Proxy.HAProxy.Image, cluster.Spec.PMM.Image}
	if !slices.Equal(got, []string{"mysql:new", "haproxy:old", "pmm:new"}) {
		t.Errorf("the images are %v", got)
	}
}

func TestTheQueryHasOnlyVersionsAndEscapesThem(t *testing.T) {
	cluster := specs.Cluster{PerconaServerMySQL: &perconav1.PerconaServerMySQL{}}
	cluster.Spec.UpgradeOptions = perconav1.UpgradeOptions{VersionServiceEndpoint: "https://versions.example/", Apply: "8.4/Latest"}
	const want = "https://versions.example/versions/v1/ps-operator/1.2.0/8.4%2Flatest?databaseVersion=8.4"
	if got := queryURL(cluster); got != want {
		t.Errorf("got %s", got)
	}
}
