// Package driver runs the gradc command in the process of a model.
//
// A model in a Go package is code, so the command links it into a temporary
// program whose main function calls [Main]. Other programs have no need of it.
package driver

import (
	"os"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/cmd/gradc/internal/command"
)

// Main does what the gradc command does with the process's arguments, taking
// model for the Go package that they name, and exits.
func Main(model func(*builder.Graph)) {
	os.Exit(command.Main(os.Args[1:], command.Packages{Linked: model}))
}
