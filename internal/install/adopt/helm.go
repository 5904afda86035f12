package adopt

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
)

const releaseKey = "release"

var documentBreak = regexp.MustCompile(`(?m)^---\s*\n`)

func releaseOf(c *crd) client.ObjectKey {
	return client.ObjectKey{Namespace: c.Annotations["meta.helm.sh/release-namespace"], Name: c.Annotations["meta.helm.sh/release-name"]}
}

// leaveReleases edits Helm's records, since helm uninstall goes by those and not by what is on the CRDs.
// Every revision is edited, or a rollback would bring the old CRDs back.
func (s *survey) leaveReleases(ctx context.Context) error {
	var releases []client.ObjectKey
	for _, d := range s.definitions {
		if release := releaseOf(d.stored); d.foreign && release.Name != "" && !slices.Contains(releases, release) {
			releases = append(releases, release)
		}
	}
	for _, release := range releases {
		var secrets corev1.SecretList
		if err := s.Client.List(ctx, &secrets, client.InNamespace(release.Namespace), client.MatchingLabels{"owner": "helm", "name": release.Name}); err != nil {
			return err
		}
		for _, secret := range kube.Pointers(secrets.Items) {
			switch edited, removed, err := withoutDefinitions(secret.Data[releaseKey], s.plan.Adopted); {
			case err != nil:
				s.warn("Helm's record %s cannot be read, so helm uninstall will fail on the adopted CRDs: %v", nameOf(secret), err)
			case removed > 0:
				s.add("Secret", nameOf(secret), "take "+humanize.Count(removed, "CRD")+" out of the Helm release "+release.Name, func(ctx context.Context) error {
					return kube.Patch(ctx, s.Client, secret, func() { secret.Data[releaseKey] = edited })
				})
			}
		}
	}
	return nil
}

// withoutDefinitions takes and returns a release as Helm stores it: JSON, in gzip, in base64.
func withoutDefinitions(stored []byte, names []string) (edited []byte, removed int, _ error) {
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(stored)))
	if err != nil {
		return nil, 0, err
	}
	content, err := io.ReadAll(unzipped)
	var release map[string]json.RawMessage
	var text string
	if err := errors.Join(err, json.Unmarshal(content, &release)); err != nil {
		return nil, 0, err
	}
	if err := json.Unmarshal(release["manifest"], &text); err != nil {
		return nil, 0, err
	}
	documents := slices.DeleteFunc(documentBreak.Split(text, -1), func(document string) bool {
		var object metav1.PartialObjectMetadata
		adopted := yaml.Unmarshal([]byte(document), &object) == nil && object.Kind == definitionKind && slices.Contains(names, object.Name)
		if adopted {
			removed++
		}
		return adopted
	})
	release["manifest"], err = json.Marshal(strings.Join(documents, "---\n"))
	if err != nil {
		return nil, 0, err
	}
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	err = errors.Join(json.NewEncoder(writer).Encode(release), writer.Close())
	return base64.StdEncoding.AppendEncode(nil, zipped.Bytes()), removed, err
}
