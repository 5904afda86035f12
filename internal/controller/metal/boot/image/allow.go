package image

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// AllowList says which images may be fetched.
type AllowList []allowed

type allowed struct {
	host, folder string
	plainHTTP    bool
}

// ParseAllowList takes entries of the form [http://]HOST[:PORT][/FOLDER].
func ParseAllowList(entries []string) (list AllowList, _ error) {
	for _, entry := range entries {
		rest, plainHTTP := strings.CutPrefix(strings.TrimPrefix(strings.TrimSpace(entry), "https://"), "http://")
		host, folder, _ := strings.Cut(strings.TrimSuffix(rest, "/"), "/")
		registry, err := name.NewRegistry(strings.ToLower(host), name.StrictValidation)
		if err != nil || strings.ContainsAny(rest, "*@ ") || strings.Contains(folder, ":") {
			return nil, fmt.Errorf("%q is not HOST[:PORT][/FOLDER], such as ghcr.io/ironcore-dev", entry)
		}
		list = append(list, allowed{registry.RegistryStr(), folder, plainHTTP})
	}
	return list, nil
}

// Reference parses an image's name, and refuses one that the list does not cover.
func (l AllowList) Reference(image string) (name.Reference, error) {
	reference, err := name.ParseReference(image)
	if err != nil || slices.Contains(strings.Split(reference.Context().RepositoryStr(), "/"), "..") {
		return nil, Badf("InvalidName", "%.200q is no image name: write REGISTRY/NAME:TAG or REGISTRY/NAME@sha256:DIGEST", image)
	}
	repository := reference.Context()
	for _, entry := range l {
		if strings.EqualFold(entry.host, repository.RegistryStr()) && (entry.folder == "" || strings.HasPrefix(repository.RepositoryStr()+"/", entry.folder+"/")) {
			if entry.plainHTTP {
				return name.ParseReference(image, name.Insecure)
			}
			return reference, nil
		}
	}
	return nil, Badf("RegistryNotAllowed", "%s is not in %s: name an image from there, or have berth started with --boot-registry for it", repository, l)
}

// allowsPlainHTTP is needed because the registry client would fall back to it for any private address.
func (l AllowList) allowsPlainHTTP(hostPort, host string) bool {
	if address, err := netip.ParseAddr(host); host == "localhost" || err == nil && address.IsLoopback() {
		return slices.ContainsFunc(l, func(entry allowed) bool { return strings.EqualFold(entry.host, hostPort) })
	}
	return slices.ContainsFunc(l, func(entry allowed) bool { return entry.plainHTTP && strings.EqualFold(entry.host, hostPort) })
}

func (l AllowList) String() string {
	names := make([]string, len(l))
	for i, entry := range l {
		names[i] = strings.TrimSuffix(entry.host+"/"+entry.folder, "/")
	}
	return strings.Join(names, ", ")
}
