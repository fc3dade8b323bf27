// Package gputest gives tests a Vulkan device. They run only where $GRADC_TEST_GPU is
// set, as .ci/gpu sets it, and then fail if there is none.
package gputest

import (
	"os"
	"testing"

	"github.com/gradc/gradc/gpu/vulkan"
)

// Device returns the best device, or skips the test.
func Device(t testing.TB) *vulkan.Device {
	t.Helper()
	if os.Getenv("GRADC_TEST_GPU") == "" {
		t.Skip("GRADC_TEST_GPU is not set")
	}
	d, err := vulkan.Open("")
	if err != nil {
		t.Fatal(err)
	}
	return d
}
