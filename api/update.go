package api

const (
	// ConditionUpdatePending on a database or broker says that this build of berth would make other pods, and waits to be asked.
	ConditionUpdatePending = "UpdatePending"
	// UpdateAnnotation on a database or broker asks for those pods, with each new value.
	UpdateAnnotation = "berth.dev/update"
)
