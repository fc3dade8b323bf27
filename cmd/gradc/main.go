// Gradc compiles a model ahead of time, and shows what the compiler makes of it.
//
// Usage:
//
//	gradc COMMAND [flags] [MODEL]
//
// Add it to a module with
//
//	go get -tool github.com/gradc/gradc/cmd/gradc
//
// and run "go tool gradc help" for the commands. docs/command.md is the manual.
package main

import (
	"os"

	_ "github.com/gradc/gradc/cmd/gradc/driver" // so that go mod vendor keeps it
	"github.com/gradc/gradc/cmd/gradc/internal/command"
	"github.com/gradc/gradc/cmd/gradc/internal/launch"
	_ "github.com/gradc/gradc/runtime/host/matrix" // for IR text that factors matrices
)

func main() {
	os.Exit(command.Main(os.Args[1:], command.Packages{Launch: launch.Run}))
}
