package integration

import (
	"testing"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/test/harness"
)

// These forward to the harness, for mysqlupdate_test.go and rabbitmqupgrade_test.go alone. New tests call the harness.

func find[T any, P kube.Object[T]](f *fixture, name string) P { return harness.Find[T, P](f, name) }

func await[T any, P kube.Object[T]](f *fixture, name string, check func(P) error) P {
	return harness.Await(f, name, check)
}

func awaitGone[T any, P kube.Object[T]](f *fixture, name string) { harness.AwaitGone[T, P](f, name) }

func edit[T any, P kube.Object[T]](f *fixture, name string, change func(P)) {
	harness.Edit(f, name, change)
}

func equal[T any](what string, got, want T) error { return harness.Equal(what, got, want) }

var (
	contains  = harness.Contains
	writeFile = harness.WriteFile
)

func (f *fixture) must(errs ...error) { f.Helper(); f.Must(errs...) }

func (f *fixture) eventually(check func() error) { f.Helper(); f.Eventually(check) }

func (f *fixture) kubectl(args ...string) string { return f.Kubectl(args...) }

func (f *fixture) berth(args ...string) result { return result{f.Berth(args...)} }

type result struct{ harness.Result }

func (r result) succeeded(t testing.TB) string { return r.Succeeded(t) }
