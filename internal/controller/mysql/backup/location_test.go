package backup

import (
	"slices"
	"testing"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/instance/mysql/member"
)

func TestADestinationLeadsBackToItsFolder(t *testing.T) {
	s3 := &perconav1.S3{Bucket: "bucket/site", ObjectStore: perconav1.ObjectStore{Prefix: "/daily/"}}
	root, _, err := locationOf(perconav1.BackupStorage{Type: member.S3, S3: s3})
	destination := destinationIn(root, "db-1")
	if err != nil || root.SkipVerify || destination != "s3://bucket/site/daily/db-1" {
		t.Fatalf("got %s in %+v (%v)", destination, root, err)
	}
	if location, err := atDestination(root, destination); err != nil || location.Bucket != "bucket" || location.Folder != "site/daily/db-1" {
		t.Errorf("got %+v (%v)", location, err)
	}
	for _, invalid := range []string{"s3://bucket/", "gs://bucket/db-1"} {
		if _, err := atDestination(root, invalid); err == nil {
			t.Errorf("%s is accepted", invalid)
		}
	}
}

func TestBinaryLogsAreEncryptedIfAnyBackupIs(t *testing.T) {
	key := &perconav1.EncryptionKeySecret{Name: "key"}
	policy := perconav1.BackupPolicy{
		Storages: map[string]perconav1.BackupStorage{"plain": {}, "sealed": {EncryptionKeySecret: key}},
		PITR:     perconav1.PITR{BinlogServer: &perconav1.BinlogServer{Storage: perconav1.BinlogStorage{S3: &perconav1.S3{}}}},
	}
	if got := binlogStorageOf(policy); got == nil || got.EncryptionKeySecret != key {
		t.Errorf("got %+v", got)
	}
}

func TestTheCurrentKeyComesFirst(t *testing.T) {
	data := map[string][]byte{"a": []byte("old"), "b": []byte("new"), "c": nil}
	if got := passphrasesIn(data, "b"); !slices.Equal(got, []string{"bmV3", "b2xk"}) {
		t.Errorf("the passphrases are %v", got)
	}
	keyring := []byte(`{"keys": [{"id": "one", "data_hex": "01"}, {"id": "two", "data_hex": "02"}]}`)
	if got, ok := parseKeyring(keyring, "two"); !ok || !slices.Equal(got, []string{"02", "01"}) {
		t.Errorf("the keyring has %v", got)
	}
	if _, ok := parseKeyring(keyring, "three"); ok {
		t.Error("a keyring that lacks the current key is accepted")
	}
}
