package memory

import "syscall"

// populateWrite is MADV_POPULATE_WRITE, which package syscall lacks.
const populateWrite = 23

// populate has the system supply the pages from an offset on. In a virtual machine that
// takes two thirds of the time of a fault for each.
func populate(pages []byte, offset int) {
	start := offset - offset%syscall.Getpagesize()
	_ = syscall.Madvise(pages[start:], populateWrite) // before Linux 5.14 the faults do it
}

// preferHugePages is only advice, so a refusal does not matter.
func preferHugePages(pages []byte) { _ = syscall.Madvise(pages, syscall.MADV_HUGEPAGE) }
