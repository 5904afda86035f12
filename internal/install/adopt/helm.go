package adopt

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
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
	return client.ObjectKey{
		Namespace: c.Annotations["meta.helm.sh/release-namespace"],
		Name:      c.Annotations["meta.helm.sh/release-name"],
	}
}

// planHelmReleaseEdits edits Helm's records, since helm uninstall goes by those and not by what is on the CRDs.
// Every revision is edited, or a rollback would bring the old CRDs back.
func (p *preflight) planHelmReleaseEdits(ctx context.Context) error {
	var releases []client.ObjectKey
	for _, d := range p.crds {
		if release := releaseOf(d.stored); d.foreign && release.Name != "" && !slices.Contains(releases, release) {
			releases = append(releases, release)
		}
	}
	for _, release := range releases {
		var secrets corev1.SecretList
		revisions := client.MatchingLabels{"owner": "helm", "name": release.Name}
		if err := p.cluster.Client.List(ctx, &secrets, client.InNamespace(release.Namespace), revisions); err != nil {
			return err
		}
		for _, secret := range kube.Pointers(secrets.Items) {
			edited, removed, err := withoutCRDs(secret.Data[releaseKey], p.plan.Adopted)
			switch {
			case err != nil:
				p.warn("Helm's record %s cannot be read, so helm uninstall will fail on the adopted CRDs: %v", nameOf(secret), err)
			case removed > 0:
				message := "take " + humanize.Count(removed, "CRD") + " out of the Helm release " + release.Name
				p.addStep("Secret", nameOf(secret), message, func(ctx context.Context) error {
					return kube.Patch(ctx, p.cluster.Client, secret, func() { secret.Data[releaseKey] = edited })
				})
			}
		}
	}
	return nil
}

// withoutCRDs takes and returns a release as Helm stores it: JSON, in gzip, in base64.
func withoutCRDs(stored []byte, names []string) (edited []byte, removed int, err error) {
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(stored)))
	if err != nil {
		return nil, 0, err
	}
	content, err := io.ReadAll(unzipped)
	if err != nil {
		return nil, 0, err
	}
	var release map[string]json.RawMessage
	if err := json.Unmarshal(content, &release); err != nil {
		return nil, 0, err
	}
	var text string
	if err := json.Unmarshal(release["manifest"], &text); err != nil {
		return nil, 0, err
	}
	documents := slices.DeleteFunc(documentBreak.Split(text, -1), func(document string) bool {
		var object metav1.PartialObjectMetadata
		adopted := yaml.Unmarshal([]byte(document), &object) == nil && object.Kind == crdKind && slices.Contains(names, object.Name)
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
	if err := json.NewEncoder(writer).Encode(release); err != nil {
		return nil, 0, err
	}
	if err := writer.Close(); err != nil {
		return nil, 0, err
	}
	return base64.StdEncoding.AppendEncode(nil, zipped.Bytes()), removed, nil
}
