package kube

import (
	"bytes"
	"context"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
)

// Exec runs commands in containers, as kubectl exec does.
type Exec struct {
	config *rest.Config
	core   rest.Interface
}

// NewExec returns one for the API server.
func NewExec(config *rest.Config) (*Exec, error) {
	core, err := coreclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Exec{config, core.RESTClient()}, nil
}

// Run returns what the command wrote, also when it fails.
func (e *Exec) Run(
	ctx context.Context, namespace, pod, container string, stdin []byte, command ...string,
) (stdout, stderr []byte, err error) {
	options := &corev1.PodExecOptions{Container: container, Command: command, Stdin: stdin != nil, Stdout: true, Stderr: true}
	url := e.core.Post().Namespace(namespace).Resource("pods").Name(pod).SubResource("exec").
		VersionedParams(options, scheme.ParameterCodec).URL()
	socket, err := remotecommand.NewWebSocketExecutor(e.config, http.MethodGet, url.String())
	if err != nil {
		return nil, nil, err
	}
	spdy, err := remotecommand.NewSPDYExecutor(e.config, http.MethodPost, url)
	if err != nil {
		return nil, nil, err
	}
	executor, err := remotecommand.NewFallbackExecutor(socket, spdy, httpstream.IsUpgradeFailure)
	if err != nil {
		return nil, nil, err
	}
	var out, errOut bytes.Buffer
	streams := remotecommand.StreamOptions{Stdout: &out, Stderr: &errOut}
	if stdin != nil {
		streams.Stdin = bytes.NewReader(stdin)
	}
	err = executor.StreamWithContext(ctx, streams)
	if ctx.Err() != nil {
		// The buffers may still be written to.
		return nil, nil, ctx.Err()
	}
	return out.Bytes(), errOut.Bytes(), err
}
