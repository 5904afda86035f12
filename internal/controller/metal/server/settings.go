package server

import (
	"cmp"
	"context"
	"slices"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/lifecycle"
)

const conditionSettings = "SettingsApplied"

// applySettings sets the locator light and the boot order.
// It has a condition of its own, because a light that cannot be set is no reason to hold up a boot.
func (h *host) applySettings(ctx context.Context, server *metalv1.Server) {
	order := bootOrder(server)
	conditions := lifecycle.Conditions(server)
	err := h.bmc.Configure(ctx, h.system, server.Spec.IndicatorLED, order)
	switch {
	case err != nil:
		conditions.Set(conditionSettings, false, "Refused", err.Error())
	case server.Spec.IndicatorLED != "" || len(order) > 0:
		conditions.Set(conditionSettings, true, "Applied", "indicatorLED and bootOrder are as asked")
	default:
		conditions.Remove(conditionSettings)
	}
	server.Status.IndicatorLED = h.system.IndicatorLED
}

func bootOrder(server *metalv1.Server) []string {
	entries := slices.Clone(server.Spec.BootOrder)
	slices.SortStableFunc(entries, func(a, b metalv1.BootDevice) int { return cmp.Compare(a.Priority, b.Priority) })
	var devices []string
	for _, entry := range entries {
		devices = append(devices, entry.Device)
	}
	return devices
}
