package main

import (
	"bytes"
	"strings"
	"testing"

	"github.com/gradc/gradc/gradtest"
	"github.com/gradc/gradc/internal/testing/gputest"
)

func TestModelsHaveNoFindings(t *testing.T) {
	gradtest.Diagnostics(t, Model)
	gradtest.Diagnostics(t, gpt(defaultSteps))
}

func TestTheCPUWritesWhatTheGPUHasLearned(t *testing.T) {
	gputest.Device(t)
	*steps = 8
	var out strings.Builder
	if err := write(&out, bytes.Repeat([]byte("gradc "), 100)); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(out.String(), "on vulkan") || !strings.Contains(out.String(), `"gradc gradc gradc `) {
		t.Errorf("the output is\n%s", &out)
	}
}
