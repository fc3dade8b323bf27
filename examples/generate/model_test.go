package main

import (
	"testing"

	"github.com/gradc/gradc/gradtest"
)

//go:generate go test -run TestGradientIR -update

// A change to the model's gradients shows in review as a change to the golden file.
func TestGradientIR(t *testing.T) { gradtest.IR(t, Model, "testdata/model.ir") }
