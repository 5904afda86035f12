package image

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"berth.dev/berth/internal/runtime/reconcile"
)

// AllowList says which images may be fetched.
type AllowList []allowed

type allowed struct {
	host, folder string
	plainHTTP    bool
}

// ParseAllowList takes entries of the form [http://]HOST[:PORT][/FOLDER].
func ParseAllowList(entries []string) (AllowList, error) {
	var list AllowList
	for _, entry := range entries {
		rest, plainHTTP := strings.CutPrefix(strings.TrimPrefix(strings.TrimSpace(entry), "https://"), "http://")
		host, folder, _ := strings.Cut(strings.TrimSuffix(rest, "/"), "/")
		registry, err := name.NewRegistry(strings.ToLower(host), name.StrictValidation)
		if err != nil || strings.ContainsAny(rest, "*@ ") || strings.Contains(folder, ":") {
			return nil, fmt.Errorf("%q is not HOST[:PORT][/FOLDER], such as ghcr.io/ironcore-dev", entry)
		}
		list = append(list, allowed{host: registry.RegistryStr(), folder: folder, plainHTTP: plainHTTP})
	}
	return list, nil
}

// Reference parses an image's name, and refuses one that the list does not cover.
func (l AllowList) Reference(image string) (name.Reference, error) {
	reference, err := name.ParseReference(image)
	if err != nil || slices.Contains(strings.Split(reference.Context().RepositoryStr(), "/"), "..") {
		return nil, reconcile.Stalled("InvalidName", "%.200q is no image name: write REGISTRY/NAME:TAG or REGISTRY/NAME@sha256:DIGEST", image)
	}
	repository := reference.Context()
	i := slices.IndexFunc(l, func(entry allowed) bool { return entry.covers(repository) })
	if i < 0 {
		return nil, reconcile.Stalled("RegistryNotAllowed",
			"%s is not in %s: name an image from there, or have berth started with --boot-registry for it", repository, l)
	}
	if l[i].plainHTTP {
		return name.ParseReference(image, name.Insecure)
	}
	return reference, nil
}

func (a allowed) covers(repository name.Repository) bool {
	isInFolder := a.folder == "" || strings.HasPrefix(repository.RepositoryStr()+"/", a.folder+"/")
	return strings.EqualFold(a.host, repository.RegistryStr()) && isInFolder
}

// allowsPlainHTTP is needed because the registry client would fall back to it for any private address.
func (l AllowList) allowsPlainHTTP(hostPort, host string) bool {
	address, err := netip.ParseAddr(host)
	isLoopback := host == "localhost" || (err == nil && address.IsLoopback())
	return slices.ContainsFunc(l, func(entry allowed) bool {
		return (entry.plainHTTP || isLoopback) && strings.EqualFold(entry.host, hostPort)
	})
}

func (l AllowList) String() string {
	names := make([]string, len(l))
	for i, entry := range l {
		names[i] = strings.TrimSuffix(entry.host+"/"+entry.folder, "/")
	}
	return strings.Join(names, ", ")
}
