package gslb

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/source/sourcetest"
)

// servedStatus is what the writer records for the default sourcetest.Gslb.
const servedStatus = `geoTag: eu, hosts: web.z.test, serviceHealth: {web.z.test: Healthy},
  servers: [{host: web.z.test, services: [{namespace: shop, name: web}]}],
  answers: [{host: web.z.test, sites: [{geoTag: eu, health: Healthy, addresses: [192.0.2.1], answered: true}]}],
  conditions: [{type: Ready, status: "True", reason: Healthy}]`

func servingCluster(t *testing.T, edits ...string) *sourcetest.Cluster {
	served := []string{
		sourcetest.Zone(""),
		sourcetest.Service("web"),
		sourcetest.EndpointSlice("web", true),
		sourcetest.Gslb{Status: servedStatus}.YAML(),
	}
	return sourcetest.NewCluster(t, slices.Concat(served, edits)...)
}

func TestAGslbWhoseObjectsHaveChangedIsNotReportedAsReady(t *testing.T) {
	for ready, want := range map[bool]string{true: "Healthy", false: "NotReconciled"} {
		objects := servingCluster(t, sourcetest.EndpointSlice("web", ready)).Snapshot()
		if got := currentOutcome(objects, source.AllGslbs(objects)[0]); got.Reason != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestReportOfStaticRecords(t *testing.T) {
	for entry, want := range map[string]string{
		"dnsName: a.z.test, recordType: A, targets: [192.0.2.8]":            "Served",
		"dnsName: a.z.test, recordType: A, targets: [nonsense]":             "InvalidRecord",
		"dnsName: a.notz.test, recordType: A, targets: [192.0.2.8]":         "HostOutsideZones",
		"dnsName: web.z.test, recordType: A, targets: [192.0.2.8]":          "HostTaken",
		"dnsName: web.z.test, recordType: TXT, targets: [hello]":            "Served",
		"dnsName: localtargets-web.z.test, recordType: TXT, targets: [hey]": "HostTaken",
	} {
		objects := servingCluster(t, sourcetest.Records("static", "{"+entry+"}")).Snapshot()
		if got := recordsTable(objects, objects).Rows[0].Outcome; got.Reason != want {
			t.Errorf("%s: got %v, want %s", entry, got, want)
		}
	}
}

func TestCompareAnswers(t *testing.T) {
	for _, test := range []struct {
		edit string
		want []string
	}{
		{sourcetest.Service("unrelated"), nil},
		{
			sourcetest.Gslb{Addresses: "192.0.2.2", Status: servedStatus}.YAML(),
			[]string{"web.z.test answers 192.0.2.2, in place of 192.0.2.1; destructive: false"},
		},
		{
			sourcetest.EndpointSlice("web", false),
			[]string{"web.z.test answers nothing, in place of 192.0.2.1; destructive: true"},
		},
		{
			sourcetest.Gslb{Host: "web.other.test", Status: servedStatus}.YAML(),
			[]string{"web.z.test is no longer served; destructive: true"},
		},
	} {
		objects := servingCluster(t, test.edit).Snapshot()
		all := source.AllGslbs(objects)
		planned, err := engine.Plan(objects, allZones(objects), all, time.Unix(0, 0))
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, change := range compareAnswers(all, planned) {
			got = append(got, fmt.Sprintf("%s; destructive: %t", change.Message, change.Destructive))
		}
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Error(diff)
		}
	}
}
