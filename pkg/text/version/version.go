// Package version tells which build of Berth is running.
package version

import "runtime/debug"

// version is set by the linker in a release build.
var version string

// Get returns the release's version, else the one that the Go toolchain
// recorded, else "devel".
func Get() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// Commit returns the Git commit that was built, or "" if none was recorded.
func Commit() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return setting.Value
			}
		}
	}
	return ""
}
