package backup

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/conditions"
	"berth.dev/berth/internal/instance/mysql/member"
)

// schemes has the scheme of a destination, by the kind of its store.
var schemes = map[string]string{member.S3: "s3", member.GCS: "gs", member.Azure: "azure"}

// locationOf returns a storage's location without its credentials, and the name of the Secret that has those.
func locationOf(storage perconav1.BackupStorage) (location member.Location, credentialsSecret string, err error) {
	location = member.Location{Kind: storage.Type, SkipVerify: !ptr.Deref(storage.VerifyTLS, true)}
	var store perconav1.ObjectStore
	var bucket string
	switch {
	case storage.Type == member.S3 && storage.S3 != nil:
		store, bucket = storage.S3.ObjectStore, storage.S3.Bucket
		location.Region = storage.S3.Region
	case storage.Type == member.GCS && storage.GCS != nil:
		store, bucket = storage.GCS.ObjectStore, storage.GCS.Bucket
		location.StorageClass = storage.GCS.StorageClass
	case storage.Type == member.Azure && storage.Azure != nil:
		store, bucket = storage.Azure.ObjectStore, storage.Azure.Container
		location.StorageClass = storage.Azure.StorageClass
	}
	if bucket == "" {
		return member.Location{}, "", conditions.Invalid(
			"a storage needs the type s3, gcs or azure, and the block of that name with a bucket or container")
	}
	// Percona's operator takes a prefix within the bucket's name too.
	bucket, folder, _ := strings.Cut(bucket, "/")
	location.Bucket = bucket
	location.Folder = strings.Trim(path.Join("/", folder, store.Prefix), "/")
	location.Endpoint = store.EndpointURL
	return location, store.CredentialsSecret, nil
}

// destinationIn returns the URL of a folder within a location.
func destinationIn(location member.Location, name string) string {
	return schemes[location.Kind] + "://" + path.Join(location.Bucket, location.Folder, name)
}

// atDestination returns the location with the bucket and the folder of a destination.
func atDestination(location member.Location, destination string) (member.Location, error) {
	scheme, bucketAndFolder, _ := strings.Cut(destination, "://")
	location.Bucket, location.Folder, _ = strings.Cut(strings.TrimRight(bucketAndFolder, "/"), "/")
	if scheme != schemes[location.Kind] || location.Folder == "" {
		return member.Location{}, conditions.Invalid("the destination must be as %s://BUCKET/FOLDER", schemes[location.Kind])
	}
	return location, nil
}

// binlogStorageOf returns the binlog server's storage, or else the only one that backups have. It is nil if there is neither.
func binlogStorageOf(policy perconav1.BackupPolicy) *perconav1.BackupStorage {
	names := slices.Sorted(maps.Keys(policy.Storages))
	var storage perconav1.BackupStorage
	switch server := policy.PITR.BinlogServer; {
	case server != nil && server.Storage.S3 != nil:
		storage = perconav1.BackupStorage{Type: member.S3, S3: server.Storage.S3}
	case len(names) == 1:
		storage = policy.Storages[names[0]]
	default:
		return nil
	}
	// Binary logs hold the same data as backups, so they are encrypted if any backup is.
	keys := []*perconav1.EncryptionKeySecret{storage.EncryptionKeySecret, policy.EncryptionKeySecret}
	for _, name := range names {
		keys = append(keys, policy.Storages[name].EncryptionKeySecret)
	}
	storage.EncryptionKeySecret = cmp.Or(keys...)
	return &storage
}
