package member

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// The routes of the control port. StatePath and RolePath are on the HTTP port too.
const (
	StatePath    = "/state"
	RolePath     = "/role"
	CommandPath  = "/command"
	VotePath     = "/note"
	AccountsPath = "/accounts"
	TaskPath     = "/task"
	CancelPath   = "/cancel"
	ErasePath    = "/erase"
	ArchivePath  = "/archive"
)

// Client calls the control ports of one cluster's members.
type Client struct{ http *http.Client }

// NewClient returns a client that keeps its connections.
func NewClient(key Key) (*Client, error) {
	config, err := key.TLS()
	transport := &http.Transport{
		TLSClientConfig:     config,
		IdleConnTimeout:     30 * time.Second,
		TLSHandshakeTimeout: 5 * time.Second,
		// A dial outlives the request that began it.
		DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext,
	}
	return &Client{http: &http.Client{Transport: transport}}, err
}

// Close ends the connections that are kept.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// State returns a member's state.
func (c *Client) State(ctx context.Context, address string) (*State, error) {
	return call[struct{}, State](ctx, c, address, StatePath, struct{}{})
}

// Send returns the state after the command, or while a slow one is under way.
func (c *Client) Send(ctx context.Context, address string, command Command) (*State, error) {
	return call[Command, State](ctx, c, address, CommandPath, command)
}

// RequestVote asks a member of a group to store the UUID of its primary.
func (c *Client) RequestVote(ctx context.Context, address, primary string) error {
	_, err := call[string, struct{}](ctx, c, address, VotePath, primary)
	return err
}

// SetAccounts has a primary make its accounts as given.
func (c *Client) SetAccounts(ctx context.Context, address string, accounts Accounts) (*AccountsResult, error) {
	return call[Accounts, AccountsResult](ctx, c, address, AccountsPath, accounts)
}

// Task starts a task, unless the member knows it already, and returns its state.
func (c *Client) Task(ctx context.Context, address string, task Task) (*TaskState, error) {
	return call[Task, TaskState](ctx, c, address, TaskPath, task)
}

// Cancel ends the tasks whose IDs begin with id, and drops the data that is staged under that name.
func (c *Client) Cancel(ctx context.Context, address, id string) error {
	_, err := call[string, struct{}](ctx, c, address, CancelPath, id)
	return err
}

// Erase has a member remove a backup from its store.
func (c *Client) Erase(ctx context.Context, address string, erasure Erasure) error {
	_, err := call[Erasure, struct{}](ctx, c, address, ErasePath, erasure)
	return err
}

// Archive tells a member where binary logs go.
func (c *Client) Archive(ctx context.Context, address string, archiving Archiving) (*ArchiveState, error) {
	return call[Archiving, ArchiveState](ctx, c, address, ArchivePath, archiving)
}

func call[In, Out any](ctx context.Context, c *Client, address, path string, in In) (*Out, error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	url := "https://" + net.JoinHostPort(address, strconv.Itoa(ControlPort)) + path
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return Do[Out](c.http, request)
}

// Do sends a request and reads its JSON answer. Any other answer is the error.
func Do[Out any](client *http.Client, request *http.Request) (*Out, error) {
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, 16<<20))
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(strings.TrimSpace(string(answer)))
	}
	out := new(Out)
	if err := json.Unmarshal(answer, out); err != nil {
		return nil, err
	}
	return out, nil
}
