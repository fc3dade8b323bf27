//go:build gpu

package main

import _ "github.com/gradc/gradc/gpu" // for GRADC_BACKEND=vulkan
