package applyplan

// Rival is a set of another hub namespace that owns the object which a set's work is about to apply.
type Rival struct {
	// IsContainer is set for a namespace or a CRD, which several teams may well need.
	IsContainer bool
	// IsServerSide is set if the work's strategy is ServerSideApply, under which two works may have one field manager.
	IsServerSide bool
	// HasSameContent is set if the rival has applied this very manifest.
	HasSameContent bool
	// BothOwn is set if the work owns the object too: both have created it at once, or an earlier agent has let them share it.
	BothOwn bool
	// IsOlder is set if the rival's work is the older one.
	IsOlder bool
}

// Outcome is what a work does about a rival.
type Outcome string

// The outcomes.
const (
	// Yield leaves the object alone.
	Yield Outcome = "Yield"
	// Share applies the manifest, but takes no field from the rival.
	Share Outcome = "Share"
	// Prevail applies it as if there were no rival.
	Prevail Outcome = "Prevail"
)

// Decide gives the object to whoever had it first.
func (r Rival) Decide() Outcome {
	switch {
	case r.IsContainer && (r.HasSameContent || !r.IsServerSide):
		return Share
	case !r.BothOwn:
		return Yield
	case !r.IsOlder:
		return Prevail
	case r.HasSameContent:
		return Share
	}
	return Yield
}
