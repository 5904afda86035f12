package supervisor

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyAVolumeThatSaysSoIsDisposable(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"a new one":           {nil, "disposable: true"},
		"one with data":       {map[string]string{"data/x": "", "berth/member.json": `{"format": 1}`}, "disposable: false"},
		"data with no record": {map[string]string{"data/x": ""}, "disposable: false"},
		"a clone that was cut off": {
			map[string]string{"data/x": "", "berth/member.json": `{"format": 1, "disposable": true}`}, "disposable: true",
		},
		"data removed by hand":      {map[string]string{"berth/member.json": `{"format": 1}`}, "disposable: true"},
		"a damaged record":          {map[string]string{"data/x": "", "berth/member.json": `{"form`}, "the data is untouched"},
		"a newer format":            {map[string]string{"data/x": "", "berth/member.json": `{"format": 2}`}, "upgrade berth"},
		"one of Percona's operator": {map[string]string{"mysql.ibd": ""}, "berth did not make, and is left alone"},
	} {
		dir := t.TempDir()
		for path, content := range c.files {
			path = filepath.Join(dir, path)
			if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(content), 0o600) != nil {
				t.Fatal("cannot write ", path)
			}
		}
		v, err := openVolume(t.Context(), dir)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint("disposable: ", !v.isSeeded())
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTheRecordKeepsItsReleasedFormat(t *testing.T) {
	const released = `{"format":1,"serverID":7,"epoch":2,"revision":3,"disposable":true,"rewound":true,"noted":"uuid",` +
		`"staged":"s","adopting":true,"restored":"r","followed":"f","standby":true,"inherited":true,"hollow":"db.t"}`
	var stored record
	must(t, json.Unmarshal([]byte(released), &stored))
	written, err := json.Marshal(stored)
	if err != nil || string(written) != released {
		t.Errorf("member.json is written as %s: %v", written, err)
	}
}
