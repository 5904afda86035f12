package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/kube"
)

const (
	defaultVersionService = "https://check.percona.com"
	// servedRelease is that of Percona's operator whose images are asked for, unless crVersion names another.
	servedRelease  = "1.2.0"
	versionPeriod  = 6 * time.Hour
	reasonChoosing = "ChoosingVersion"
)

// versioner writes the images that a version service chooses into the spec, and says how that went in the condition VersionChosen.
type versioner struct{ client client.Client }

func asksForVersion(c specs.Cluster) bool {
	return !slices.Contains([]string{"", "never", "disabled"}, strings.ToLower(c.Spec.UpgradeOptions.Apply))
}

// releases has the service's choice for one program, by its version.
type releases map[string]struct {
	ImagePath string `json:"imagePath"`
}

func (r releases) only() (name, image string) {
	for name, release := range r {
		if len(r) == 1 {
			return name, release.ImagePath
		}
	}
	return "", ""
}

type matrix struct{ MySQL, HAProxy, PMM releases }

// Reconcile implements reconcile.Reconciler.
func (v *versioner) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	c, err := findCluster(ctx, v.client, request.NamespacedName)
	if c.PerconaServerMySQL == nil || c.DeletionTimestamp != nil {
		return kube.Result(0, err)
	}
	if !asksForVersion(c) {
		return kube.Result(0, kube.UpdateStatus(ctx, v.client, c.PerconaServerMySQL, func() { conditions(c).Remove(conditionVersion) }))
	}
	if w, err := readWorkload(ctx, v.client, c); err != nil || w.foreign().Reason != "" {
		return kube.Result(idlePeriod, err)
	}
	chosen, failure := askVersionService(ctx, c)
	name, image := chosen.MySQL.only()
	if failure == nil {
		failure = checkStep(c.Status.MySQL.Version, name, image)
	}
	if failure != nil {
		return kube.Result(idlePeriod, kube.UpdateStatus(ctx, v.client, c.PerconaServerMySQL, func() {
			conditions(c).Set(conditionVersion, false, "VersionServiceFailed", failure.Error()+"; the images stay as they are")
		}))
	}
	err = kube.Patch(ctx, v.client, c.PerconaServerMySQL, func() {
		c.Spec.MySQL.Image = image
		if _, image := chosen.HAProxy.only(); c.Proxy() == specs.HAProxy {
			c.Spec.Proxy.HAProxy.Image = cmp.Or(image, c.Spec.Proxy.HAProxy.Image)
		}
		if _, image := chosen.PMM.only(); c.Spec.PMM != nil && c.Spec.PMM.Enabled {
			c.Spec.PMM.Image = cmp.Or(image, c.Spec.PMM.Image)
		}
	})
	if err != nil {
		return kube.Result(0, kube.StaleIfGone(err))
	}
	return kube.Result(versionPeriod, kube.UpdateStatus(ctx, v.client, c.PerconaServerMySQL, func() {
		conditions(c).Set(conditionVersion, true, "VersionChosen", "the version service chose MySQL "+name)
	}))
}

// askVersionService sends the versions, and nothing that tells who asks.
func askVersionService(ctx context.Context, c specs.Cluster) (matrix, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	options := c.Spec.UpgradeOptions
	address := fmt.Sprintf("%s/versions/v1/ps-operator/%s/%s?%s", strings.TrimRight(cmp.Or(options.VersionServiceEndpoint, defaultVersionService), "/"),
		url.PathEscape(cmp.Or(c.Spec.CRVersion, servedRelease)), url.PathEscape(strings.ToLower(options.Apply)), url.Values{"databaseVersion": {cmp.Or(c.Status.MySQL.Version, "8.4")}}.Encode())
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return matrix{}, errors.New("upgradeOptions.versionServiceEndpoint is no URL")
	}
	answer, err := member.Do[struct{ Versions []struct{ Matrix matrix } }](http.DefaultClient, request)
	if _, isUnanswered := errors.AsType[*url.Error](err); isUnanswered {
		return matrix{}, fmt.Errorf("the version service does not answer (%s)", briefly(err))
	} else if err != nil || len(answer.Versions) == 0 {
		// What it said is not quoted, since the address could be that of anything that berth can reach.
		return matrix{}, fmt.Errorf("the version service has no release for %q", options.Apply)
	}
	return answer.Versions[0].Matrix, nil
}

func checkStep(running, chosen, image string) error {
	next, err := version.ParseGeneric(chosen)
	if err != nil || image == "" {
		return errors.New("the version service does not name one MySQL image")
	}
	if next.Major() != 8 || next.Minor() != 4 {
		return fmt.Errorf("the version service chose MySQL %s, and berth runs 8.4: set upgradeOptions.apply to 8.4-recommended", chosen)
	}
	if now, err := version.ParseGeneric(running); err == nil && next.LessThan(now) {
		return fmt.Errorf("the version service chose MySQL %s, which is older than the running %s", chosen, running)
	}
	return nil
}
