package redfish

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/stmcginnis/gofish"
	schemas "github.com/stmcginnis/gofish/redfish"
)

// Manager is the BMC itself.
type Manager = schemas.Manager

// ErrNoManager means that the BMC answers, and has no such manager.
var ErrNoManager = errors.New("the BMC has no manager with that bmcUUID")

// Manager returns the one with the UUID or, with none given, the first that has a graphical console.
func (c *Connection) Manager(ctx context.Context, id string) (*Manager, error) {
	var managers []*Manager
	err := c.call(ctx, func(client *gofish.APIClient) (err error) {
		managers, err = client.Service.Managers()
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, manager := range sorted(managers, func(m *Manager) string { return m.ODataID }) {
		if id == "" && manager.GraphicalConsole.ServiceEnabled {
			return manager, nil
		}
		if id != "" && strings.EqualFold(manager.UUID, id) {
			return manager, nil
		}
	}
	if id != "" || len(managers) == 0 {
		return nil, ErrNoManager
	}
	return managers[0], nil
}

// RestartManager restarts the BMC, which leaves its machines running.
func (c *Connection) RestartManager(ctx context.Context, manager *Manager) error {
	return c.change(ctx, func(client *gofish.APIClient) (*http.Response, error) {
		return client.Post(strings.TrimSuffix(manager.ODataID, "/")+"/Actions/Manager.Reset", resetRequest{GracefulRestart})
	})
}
