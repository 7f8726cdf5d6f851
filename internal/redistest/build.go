package redistest

import (
	"runtime/debug"
	"slices"
	"strconv"
)

// RaceFlag returns the -race flag that this binary was built with. What a test
// builds with it reuses the packages that were compiled for the test.
func RaceFlag() string {
	info, _ := debug.ReadBuildInfo()
	return "-race=" + strconv.FormatBool(slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}))
}
