//go:build linux

// Guest is the first and only program of the machine that .ci/avx512 emulates.
// It runs each line of /commands in a folder of its own, prints a verdict, and powers off.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/cpu"
)

func main() {
	if os.Getpid() != 1 {
		log.Fatal("guest powers its machine off, so it runs only as that machine's init")
	}
	if err := run(); err != nil {
		fmt.Println("guest: failed:", err)
	} else {
		fmt.Println("guest: passed")
	}
	time.Sleep(time.Second) // for the serial port to drain
	log.Fatal(syscall.Reboot(syscall.LINUX_REBOOT_CMD_POWER_OFF))
}

func run() error {
	if !cpu.X86.HasAVX512 {
		return fmt.Errorf("the emulated processor has no AVX-512")
	}
	commands, err := os.ReadFile("/commands")
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(commands)) {
		words := strings.Fields(line)
		// Bochs rounds a tie between two F16s up, and not to the even one.
		cmd := exec.Command("./test", append([]string{"-test.skip=F16|RoundingToHalves"}, words[1:]...)...)
		cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = "/"+words[0], os.Stdin, os.Stdout, os.Stdout
		cmd.Env = []string{"GODEBUG=cpu.adx=off"} // Bochs gets these instructions wrong
		if cpu.X86.HasAVX512GFNI {
			cmd.Env = append(cmd.Env, "GOGC=off") // the collector then scans with AVX-512, and crashes under Bochs
		}
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%s: %w", words[0], err)
		}
	}
	return nil
}
