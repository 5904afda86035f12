package instances

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"berth.dev/berth/internal/controller/mysql/workload"
	"berth.dev/berth/internal/instance/mysql/member"
)

const maxStateSize = 1 << 20

// direct goes through no proxy, and follows no redirect.
var direct = &http.Transport{DisableKeepAlives: true}

// GetPublicStates reads the members' states from their HTTP ports, which need no control key.
// It goes through the API server of config, or straight to the pods if that is nil.
func GetPublicStates(ctx context.Context, w *workload.Workload, config *rest.Config) (Responses, error) {
	fetch := fetchDirectly
	if config != nil {
		core, err := corev1client.NewForConfig(config)
		if err != nil {
			return nil, err
		}
		fetch = func(ctx context.Context, pod *corev1.Pod) ([]byte, error) {
			return core.Pods(pod.Namespace).ProxyGet("http", pod.Name, strconv.Itoa(member.HTTPPort), member.StatePath, nil).DoRaw(ctx)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	responses := CallAll(w, nil, func(_ int, pod *corev1.Pod) (*member.State, error) {
		text, err := fetch(ctx, pod)
		if err != nil {
			return nil, err
		}
		state := &member.State{}
		return state, json.Unmarshal(text, state)
	})
	for _, response := range responses {
		if apierrors.IsForbidden(response.Err) {
			return nil, response.Err
		}
	}
	return responses, nil
}

func fetchDirectly(ctx context.Context, pod *corev1.Pod) ([]byte, error) {
	address := net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(member.HTTPPort))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+member.StatePath, nil)
	if err != nil {
		return nil, err
	}
	response, err := direct.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(io.LimitReader(response.Body, maxStateSize))
}
