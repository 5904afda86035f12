package cli

import (
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/apis/apiserver/install"
	"k8s.io/apiserver/pkg/apis/apiserver/validation"
	authenticationcel "k8s.io/apiserver/pkg/authentication/cel"
)

// checkAuthenticationConfig finds a mistake before the start, which under --replace would already have stopped the running hub.
func checkAuthenticationConfig(path string) error {
	if path == "" {
		return nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	install.Install(scheme)
	decoded, err := runtime.Decode(serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDecoder(), content)
	if err != nil {
		return fmt.Errorf("%s is no AuthenticationConfiguration of apiserver.config.k8s.io/v1: %w", path, err)
	}
	config, isConfig := decoded.(*apiserver.AuthenticationConfiguration)
	if !isConfig {
		return fmt.Errorf("%s is of another kind than AuthenticationConfiguration", path)
	}
	if mistakes := validation.ValidateAuthenticationConfiguration(authenticationcel.NewDefaultCompiler(), config, nil); len(mistakes) > 0 {
		return fmt.Errorf("%s: %w", path, mistakes.ToAggregate())
	}
	return nil
}
