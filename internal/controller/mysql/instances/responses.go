package instances

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"berth.dev/berth/internal/controller/mysql/workload"
	"berth.dev/berth/internal/instance/mysql/member"
)

const stateTimeout = 4 * time.Second

// Response is a member's state, or why it gave none.
type Response struct {
	State *member.State
	Err   error
}

// Responses has one for each pod that was called, by ordinal.
type Responses map[int]Response

// States returns those of the members that responded.
func (r Responses) States() map[int]*member.State {
	states := map[int]*member.State{}
	for ordinal, response := range r {
		if response.Err == nil {
			states[ordinal] = response.State
		}
	}
	return states
}

// CallAll calls all members that have an address, at once. One that failed in the previous responses is not waited for again.
func CallAll(w *workload.Workload, previous Responses, call func(ordinal int, pod *corev1.Pod) (*member.State, error)) Responses {
	var group sync.WaitGroup
	var mu sync.Mutex
	responses := Responses{}
	for _, pod := range w.Pods {
		ordinal, isMember := w.Cluster.Ordinal("", pod.Name)
		if !isMember || pod.Status.PodIP == "" {
			continue
		}
		group.Go(func() {
			response := previous[ordinal]
			if response.Err == nil {
				response.State, response.Err = call(ordinal, pod)
			}
			if response.Err == nil && response.State.Ordinal != ordinal {
				response = Response{Err: errors.New("another member has its address")}
			}
			mu.Lock()
			defer mu.Unlock()
			responses[ordinal] = response
		})
	}
	group.Wait()
	return responses
}

// GetStates asks all members for their state.
func GetStates(ctx context.Context, w *workload.Workload, members *member.Client) Responses {
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	return CallAll(w, nil, func(_ int, pod *corev1.Pod) (*member.State, error) {
		return members.State(ctx, pod.Status.PodIP)
	})
}

type timeoutError interface {
	error
	Timeout() bool
}

// RootCause describes a failed call without its ports and the like, which would make each failure a new status.
func RootCause(err error) string {
	if timeout, ok := errors.AsType[timeoutError](err); ok && timeout.Timeout() {
		return "timed out"
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fmt.Sprint(err)
}
