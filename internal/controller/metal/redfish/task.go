package redfish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/stmcginnis/gofish"
)

// change sends a request once, and follows the task that it may start.
func (c *Connection) change(ctx context.Context, send func(*gofish.APIClient) (*http.Response, error)) error {
	var monitor string
	err := c.call(ctx, func(client *gofish.APIClient) error {
		response, err := send(client)
		if err != nil {
			return err
		}
		if location, err := url.Parse(response.Header.Get("Location")); err == nil && response.StatusCode == http.StatusAccepted {
			monitor = location.Path
		}
		return response.Body.Close()
	})
	if err != nil || monitor == "" {
		return err
	}
	return c.awaitTask(ctx, monitor)
}

const (
	taskPoll    = 200 * time.Millisecond
	taskTimeout = time.Minute
)

type task struct {
	TaskState, JobState   string
	TaskStatus, JobStatus string
	Messages              []struct {
		MessageID   string `json:"MessageId"`
		Message     string
		MessageArgs []string
	}
}

func (c *Connection) awaitTask(ctx context.Context, uri string) error {
	for deadline := time.Now().Add(taskTimeout); time.Now().Before(deadline); {
		var t task
		err := c.call(ctx, func(client *gofish.APIClient) (err error) {
			// A monitor has no body once its task has succeeded, and may be gone.
			t, _, err = get[task](client, uri)
			if errors.Is(err, io.EOF) || StatusOf(err) == http.StatusNotFound {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
		switch state := t.state(); {
		case t.hasFailed():
			return t.failure()
		case state == "Completed" || state == "":
			uri = t.job()
			if uri == "" {
				return nil
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(taskPoll):
		}
	}
	return fmt.Errorf("the BMC's task did not end within %s", taskTimeout)
}

// job returns the Job that Lenovo hands a completed task over to, if there is one.
func (t task) job() string {
	for _, message := range t.Messages {
		if strings.HasSuffix(message.MessageID, "OperationTransitionedToJob") && len(message.MessageArgs) > 0 {
			return message.MessageArgs[0]
		}
	}
	return ""
}

func (t task) state() string { return cmp.Or(t.TaskState, t.JobState) }

// health is empty if the BMC gives none.
func (t task) health() string { return cmp.Or(t.TaskStatus, t.JobStatus) }

func (t task) hasFailed() bool {
	return slices.Contains([]string{"Exception", "Killed", "Cancelled"}, t.state())
}

func (t task) failure() error {
	reason := "it gave no reason"
	if len(t.Messages) > 0 {
		reason = t.Messages[len(t.Messages)-1].Message
	}
	return fmt.Errorf("the BMC's task ended as %s: %.200s", strings.TrimSpace(t.state()+" "+t.health()), reason)
}
