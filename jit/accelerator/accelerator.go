// Package accelerator is how a back end for other hardware makes itself known to the compiler. It
// registers when a program imports it, as a driver of database/sql does, so others link none of it.
//
// This package is gradc's own, and may change in any release.
package accelerator

import (
	"github.com/gradc/gradc/codegen/postmortem"
	"github.com/gradc/gradc/codegen/signature"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/passes/plan"
	"github.com/gradc/gradc/passes/target"
	"github.com/gradc/gradc/runtime/device"
	"github.com/gradc/gradc/runtime/program"
)

// A Backend is a device, and the way to compile for it.
type Backend struct {
	Device   device.Device
	Hardware string // the model of the device, and its driver
	Target   target.Target
	Warnings diag.List

	// Lower returns a function for the device, and what explains its failures, which is nil if it has none.
	Lower func(*plan.Plan, signature.Variables) (*program.Func, *postmortem.Record, error)
}

// An Opener is given what follows the colon in a back end's name, such as "vulkan:1".
type Opener func(choice string) (*Backend, error)

var openers = map[string]Opener{}

// Register makes a back end known. It is called while packages are initialised.
func Register(name string, open Opener) { openers[name] = open }

// Find returns nil unless the back end has been registered.
func Find(name string) Opener { return openers[name] }
