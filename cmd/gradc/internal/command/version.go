package command

import (
	"cmp"
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
)

var versionCommand = &command{
	name:    "version",
	summary: "print gradc's version",
	help:    "Version prints the version of gradc, and that of the Go toolchain that built it.",
	noModel: true,
	setup: func(*flag.FlagSet) func(*model) error {
		return func(*model) error {
			var version string
			if info, ok := debug.ReadBuildInfo(); ok {
				version = info.Main.Version
			}
			_, err := fmt.Printf("gradc %s %s %s/%s\n", cmp.Or(version, "(devel)"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		}
	},
}
