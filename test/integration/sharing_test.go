package integration

import (
	"strings"
	"testing"
)

func TestWorksAgreeOnValuesThatTheServerRewrites(t *testing.T) {
	c := deliveryFixture(t)
	web := strings.Replace(webManifest("Deployment", "one", 1), "image: one", "image: one, stdin: false, resources: {limits: {cpu: 1000m}}", 1)
	for _, work := range []string{"first", "second"} {
		c.send(work, "", mapManifest("empty", ""), web)
		c.await(work, workApplied)
	}
	// A new generation makes the agent apply every manifest again.
	for _, work := range []string{"first", "second"} {
		c.send(work, "", mapManifest("empty", ""), web, mapManifest(work, ""))
		c.await(work, workApplied)
	}
}
