package ruleset

// Preset is a named topology policy.
type Preset string

// The presets. Each "prefer" form is the soft twin of the one before it.
const (
	SpreadAcrossZones       Preset = "spreadAcrossZones"
	PreferSpreadAcrossZones Preset = "preferSpreadAcrossZones"
	SingleZone              Preset = "singleZone"
	PreferSingleZone        Preset = "preferSingleZone"
	SpreadAcrossNodes       Preset = "spreadAcrossNodes"
	PreferSpreadAcrossNodes Preset = "preferSpreadAcrossNodes"
	OnePerNode              Preset = "onePerNode"
	PreferOnePerNode        Preset = "preferOnePerNode"
	// None clears weaker sources' presets at both levels.
	None Preset = "none"
)

// Presets lists every preset.
func Presets() []Preset {
	return []Preset{
		SpreadAcrossZones, PreferSpreadAcrossZones, SingleZone, PreferSingleZone,
		SpreadAcrossNodes, PreferSpreadAcrossNodes, OnePerNode, PreferOnePerNode, None,
	}
}

// ZoneLevel reports whether p decides how pods are laid over zones.
func (p Preset) ZoneLevel() bool {
	switch p {
	case SpreadAcrossZones, PreferSpreadAcrossZones, SingleZone, PreferSingleZone, None:
		return true
	default:
		return false
	}
}

// NodeLevel reports whether p decides how pods are laid over nodes.
func (p Preset) NodeLevel() bool {
	switch p {
	case SpreadAcrossNodes, PreferSpreadAcrossNodes, OnePerNode, PreferOnePerNode, None:
		return true
	default:
		return false
	}
}
