package version

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"berth.dev/berth/internal/controller/mysql/instances"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/instance/mysql/member"
)

const (
	defaultEndpoint = "https://check.percona.com"
	// defaultOperatorVersion is the release of Percona's operator whose images are asked for, unless crVersion names another.
	defaultOperatorVersion = "1.2.0"
	queryTimeout           = 15 * time.Second
)

type serviceResponse struct {
	Versions []struct{ Matrix matrix }
}

// matrix is the service's choice for each program.
type matrix struct{ MySQL, HAProxy, PMM releases }

// releases has the images of one program, by version.
type releases map[string]struct {
	ImagePath string `json:"imagePath"`
}

// only returns empty strings unless there is exactly one release.
func (r releases) only() (name, image string) {
	if len(r) == 1 {
		for name, release := range r {
			return name, release.ImagePath
		}
	}
	return "", ""
}

// queryURL has the versions, and nothing that tells who asks.
func queryURL(cluster specs.Cluster) string {
	options := cluster.Spec.UpgradeOptions
	endpoint := strings.TrimRight(cmp.Or(options.VersionServiceEndpoint, defaultEndpoint), "/")
	operatorVersion := url.PathEscape(cmp.Or(cluster.Spec.CRVersion, defaultOperatorVersion))
	apply := url.PathEscape(strings.ToLower(options.Apply))
	query := url.Values{"databaseVersion": {cmp.Or(cluster.Status.MySQL.Version, "8.4")}}
	return fmt.Sprintf("%s/versions/v1/ps-operator/%s/%s?%s", endpoint, operatorVersion, apply, query.Encode())
}

func queryService(ctx context.Context, cluster specs.Cluster) (matrix, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, queryURL(cluster), nil)
	if err != nil {
		return matrix{}, errors.New("upgradeOptions.versionServiceEndpoint is no URL")
	}
	response, err := member.Do[serviceResponse](http.DefaultClient, request)
	if _, isUnanswered := errors.AsType[*url.Error](err); isUnanswered {
		return matrix{}, fmt.Errorf("the version service does not answer (%s)", instances.RootCause(err))
	}
	if err != nil || len(response.Versions) == 0 {
		// The response is not quoted, because the address could be that of anything that berth can reach.
		return matrix{}, fmt.Errorf("the version service has no release for %q", cluster.Spec.UpgradeOptions.Apply)
	}
	return response.Versions[0].Matrix, nil
}
