package management

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestDiff(t *testing.T) {
	quorum := Queue{Arguments: Table{QueueTypeArgument: "quorum"}}
	for name, c := range map[string]struct {
		wanted, found Entity
		want          string
	}{
		"any type":       {Queue{}, Queue{Type: "quorum", Arguments: quorum.Arguments}, ""},
		"the same type":  {quorum, Queue{Type: "quorum"}, ""},
		"another type":   {quorum, Queue{Type: "classic"}, `x-queue-type is "classic", not "quorum"`},
		"an argument":    {Queue{}, Queue{Arguments: Table{"x-max-length": 1}}, "x-max-length is 1, not unset"},
		"tags in order":  {User{Tags: []string{"b", "a"}}, User{Tags: []string{"a", "b"}}, ""},
		"a password":     {User{Password: "secret"}, User{}, "the password is another"},
		"no permissions": {Vhost{}, Vhost{inaccessible: true}, "berth's user has no permissions in it"},
		"a URI":          {Parameter{Value: Table{"uri": "amqp://u:p@a"}}, Parameter{}, "its settings are others"},
	} {
		if got := c.wanted.Diff(c.found); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// cannedBroker answers every read with the body, and every write with the status and the body.
func cannedBroker(t *testing.T, writeStatus int, body string) *Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			w.WriteHeader(writeStatus)
		}
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	return NewClient(server.URL, "berth", "secret", nil)
}

func TestDeclareComparesAQueueThatExists(t *testing.T) {
	const differing = `{"arguments": {"x-custom": 1}}`
	for _, c := range []struct {
		status     int
		found      string
		mismatches bool
	}{
		{http.StatusCreated, differing, false},
		{http.StatusNoContent, `{"arguments": []}`, false},
		{http.StatusNoContent, differing, true},
		{http.StatusBadRequest, differing, true},
	} {
		err := Queue{Vhost: "/", Name: "q"}.Declare(t.Context(), cannedBroker(t, c.status, c.found))
		_, isMismatch := errors.AsType[MismatchError](err)
		if isMismatch != c.mismatches || (err != nil && !isMismatch) {
			t.Errorf("%d for %s: got %v", c.status, c.found, err)
		}
	}
}

func TestErrorsQuoteNoURI(t *testing.T) {
	client := cannedBroker(t, http.StatusBadRequest, `{"reason": "cannot parse amqp://u:hunter2@a"}`)
	err := Parameter{Component: Shovels, Vhost: "/", Name: "s"}.Declare(t.Context(), client)
	if !HasStatus(err, http.StatusBadRequest) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestDeleteRefusesNamesThatPickSomethingElse(t *testing.T) {
	client := cannedBroker(t, http.StatusNotFound, "")
	for name, refused := range map[string]bool{"q": false, "a/..": false, "..": true, ".": true, "": true} {
		if err := client.Delete(t.Context(), Path("queues", "/", name)); (err != nil) != refused {
			t.Errorf("%q: got %v", name, err)
		}
	}
}
