package controlplane

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	lifetimeVariable = "BERTH_CERTIFICATE_LIFE"
	limitVariable    = "BERTH_STORE_LIMIT"

	mib = 1 << 20
)

// certificateLifetime is that of every certificate that the authority signs, unless its request asks for less.
func certificateLifetime() (time.Duration, error) {
	text := cmp.Or(os.Getenv(lifetimeVariable), "8760h")
	life, err := time.ParseDuration(text)
	if err != nil || life < 10*time.Second {
		return 0, fmt.Errorf("%s is %q: give a duration of 10s or more, such as 720h", lifetimeVariable, text)
	}
	return life, nil
}

func storeLimit() (int64, error) {
	text := cmp.Or(os.Getenv(limitVariable), "8Gi")
	limit, err := resource.ParseQuantity(text)
	if err != nil || limit.CmpInt64(32*mib) < 0 || limit.CmpInt64(64<<30) > 0 {
		return 0, fmt.Errorf("%s is %q: give a size from 32Mi to 64Gi", limitVariable, text)
	}
	return limit.Value(), nil
}
