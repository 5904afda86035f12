package mysql

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/status"
)

var (
	schemes = map[string]string{member.S3: "s3", member.GCS: "gs", member.Azure: "azure"}
	// credentialKeys has the names of the access key and the secret key.
	credentialKeys = map[string][2]string{
		member.S3:    {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"},
		member.GCS:   {"ACCESS_KEY_ID", "SECRET_ACCESS_KEY"},
		member.Azure: {"AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT_KEY"},
	}
)

// placeOf returns a storage's location without its keys, and the name of the Secret with those.
func placeOf(storage perconav1.BackupStorage) (l member.Location, secret string, obstacle status.Outcome) {
	var common perconav1.ObjectStore
	l.Kind = storage.Type
	switch {
	case l.Kind == member.S3 && storage.S3 != nil:
		common, l.Bucket, l.Region = storage.S3.ObjectStore, storage.S3.Bucket, storage.S3.Region
	case l.Kind == member.GCS && storage.GCS != nil:
		common, l.Bucket, l.StorageClass = storage.GCS.ObjectStore, storage.GCS.Bucket, storage.GCS.StorageClass
	case l.Kind == member.Azure && storage.Azure != nil:
		common, l.Bucket, l.StorageClass = storage.Azure.ObjectStore, storage.Azure.Container, storage.Azure.StorageClass
	}
	if l.Bucket == "" {
		obstacle = status.Stalled(reasonInvalid, "a storage needs the type s3, gcs or azure, and the block of that name with a bucket or container")
	}
	// Percona's operator takes a prefix within the bucket's name too.
	l.Bucket, l.Folder, _ = strings.Cut(l.Bucket, "/")
	l.Folder, l.Endpoint, l.SkipVerify = strings.Trim(path.Join("/", l.Folder, common.Prefix), "/"), common.EndpointURL, !ptr.Deref(storage.VerifyTLS, true)
	return l, common.CredentialsSecret, obstacle
}

func destinationIn(l member.Location, name string) string {
	return schemes[l.Kind] + "://" + path.Join(l.Bucket, l.Folder, name)
}

// at takes the bucket and the folder from a destination.
func at(l member.Location, destination string) (_ member.Location, obstacle status.Outcome) {
	scheme, rest, _ := strings.Cut(destination, "://")
	l.Bucket, l.Folder, _ = strings.Cut(strings.TrimRight(rest, "/"), "/")
	if scheme != schemes[l.Kind] || l.Folder == "" {
		obstacle = status.Stalled(reasonInvalid, "the destination must be as %s://BUCKET/FOLDER", schemes[l.Kind])
	}
	return l, obstacle
}

func (p *archiving) secretWith(ctx context.Context, name string, keys ...string) (_ *corev1.Secret, obstacle status.Outcome, _ error) {
	secret, err := p.secrets.Find(ctx, client.ObjectKey{Namespace: p.key.Namespace, Name: name})
	if secret == nil || slices.ContainsFunc(keys, func(key string) bool { return len(secret.Data[key]) == 0 }) {
		return nil, status.Waiting("SecretMissing", "Secret %s must exist, with %s", name, strings.Join(keys, " and ")), err
	}
	return secret, obstacle, nil
}

// locate reads a storage's Secrets.
func (p *archiving) locate(ctx context.Context, storage perconav1.BackupStorage) (member.Location, status.Outcome, error) {
	l, name, obstacle := placeOf(storage)
	if keys := credentialKeys[l.Kind]; obstacle.Reason == "" && name != "" {
		needed := keys[:]
		if l.Kind == member.Azure {
			// The account's name alone goes with the pod's identity.
			needed = keys[:1]
		}
		secret, obstacle, err := p.secretWith(ctx, name, needed...)
		if secret == nil {
			return l, obstacle, err
		}
		value := func(key string) string { return strings.TrimSpace(string(secret.Data[key])) }
		l.AccessKey, l.SecretKey, l.SessionToken = value(keys[0]), value(keys[1]), value("AWS_SESSION_TOKEN")
	}
	if asked := storage.EncryptionKeySecret; obstacle.Reason == "" && asked != nil {
		secret, obstacle, err := p.secretWith(ctx, asked.Name, asked.Key)
		if secret == nil {
			return l, obstacle, err
		}
		// The Secret's other entries may be former keys.
		others := slices.DeleteFunc(slices.Sorted(maps.Keys(secret.Data)), func(key string) bool { return key == asked.Key || len(secret.Data[key]) == 0 })
		for _, key := range append([]string{asked.Key}, others...) {
			l.Passphrases = append(l.Passphrases, base64.StdEncoding.EncodeToString(secret.Data[key]))
		}
	}
	return l, obstacle, nil
}

// logStorageOf is the binlog server's, or else the only one that backups have. It is nil if there is neither.
func logStorageOf(policy perconav1.BackupPolicy) *perconav1.BackupStorage {
	storages := slices.Collect(maps.Values(policy.Storages))
	var storage perconav1.BackupStorage
	switch server := policy.PITR.BinlogServer; {
	case server != nil && server.Storage.S3 != nil:
		storage = perconav1.BackupStorage{Type: member.S3, S3: server.Storage.S3}
	case len(storages) == 1:
		storage = storages[0]
	default:
		return nil
	}
	// Logs hold the same data as backups, and must not be the way round their encryption.
	keys := []*perconav1.EncryptionKeySecret{storage.EncryptionKeySecret, policy.EncryptionKeySecret}
	for _, name := range slices.Sorted(maps.Keys(policy.Storages)) {
		keys = append(keys, policy.Storages[name].EncryptionKeySecret)
	}
	storage.EncryptionKeySecret = cmp.Or(keys...)
	return &storage
}

func (p *archiving) locateLogs(ctx context.Context, policy perconav1.BackupPolicy) (member.Location, status.Outcome, error) {
	storage := logStorageOf(policy)
	if storage == nil {
		return member.Location{}, status.Stalled(reasonInvalid, "backup.pitr needs binlogServer.storage.s3, unless backup.storages has just one entry"), nil
	}
	l, obstacle, err := p.locate(ctx, *storage)
	if server := policy.PITR.BinlogServer; obstacle.Reason == "" && err == nil && server != nil {
		var keyring []string
		keyring, obstacle, err = p.readKeyring(ctx, server.KeyringSecret, cmp.Or(server.Storage.Encryption, &perconav1.BinlogEncryption{}).KEKID)
		l.Passphrases = append(keyring, l.Passphrases...)
	}
	return l, obstacle, err
}

// readKeyring returns the keys of a keyring of Percona's binlog server, the named one first.
func (p *archiving) readKeyring(ctx context.Context, asked *perconav1.KeyringSecret, first string) (keys []string, obstacle status.Outcome, _ error) {
	if asked == nil {
		return nil, obstacle, nil
	}
	secret, obstacle, err := p.secretWith(ctx, asked.Name, asked.Key)
	if secret == nil {
		return nil, obstacle, err
	}
	var keyring struct {
		Keys []struct {
			ID   string `json:"id"`
			Data string `json:"data_hex"`
		} `json:"keys"`
	}
	_ = json.Unmarshal(secret.Data[asked.Key], &keyring)
	hasFirst := first == ""
	for _, key := range keyring.Keys {
		if key.Data != "" && key.ID == first {
			keys, hasFirst = slices.Insert(keys, 0, key.Data), true
		} else if key.Data != "" {
			keys = append(keys, key.Data)
		}
	}
	if len(keys) == 0 || !hasFirst {
		obstacle = status.Waiting("SecretUnusable", `%s in Secret %s must be as {"keys": [{"id": %q, "data_hex": "…"}]}`, asked.Key, asked.Name, cmp.Or(first, "one"))
	}
	return keys, obstacle, nil
}
