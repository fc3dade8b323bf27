//go:build gpu

package main

import (
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/gradc/gradc/gpu"
)

func init() {
	flag.BoolFunc("devices", "list the GPUs, and time nothing", func(string) error {
		devices, err := gpu.Devices()
		if err != nil {
			log.Fatal(err)
		}
		for _, d := range devices {
			fmt.Println(d)
		}
		os.Exit(0)
		return nil
	})
}
