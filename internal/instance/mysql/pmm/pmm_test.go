package pmm

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

const password = `p"a\ss $wörd`

// TestMain stands in for pmm-admin if the test has started it so. It sends what that would, and with it all its arguments.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "add" {
		os.Exit(m.Run())
	}
	flags := map[string]string{}
	for _, arg := range os.Args {
		name, value, _ := strings.Cut(arg, "=")
		flags[name] = value
	}
	body := fmt.Sprintf(`{"password": %q, "arguments": %q}`, flags["--password"], strings.Join(os.Args[1:], " "))
	response, err := http.Post(flags["--server-url"]+"/v1/management/services", "application/json", strings.NewReader(body))
	if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
		os.Exit(1)
	}
}

func TestTheServerGetsThePasswordAndNoProcessHasItAsAnArgument(t *testing.T) {
	var got struct{ Password, Arguments string }
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isRight := r.URL.Path == "/v1/management/services" && r.Header.Get("Authorization") == "Bearer token"
		if !isRight || json.NewDecoder(r.Body).Decode(&got) != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	defer server.Close()
	login := Login{Server: server.Listener.Addr().String(), Token: "token", Password: password}
	command := []string{os.Args[0], "add", "mysql"}
	if err := Run(t.Context(), login, command); err != nil {
		t.Fatal(err)
	}
	if got.Password != password || strings.Contains(got.Arguments, "wörd") || !strings.HasPrefix(got.Arguments, "add mysql ") {
		t.Errorf("the server got %+v", got)
	}
	login.Token = "wrong"
	if err := Run(t.Context(), login, command); err == nil {
		t.Error("a refusal is no error")
	}
}
