#include "textflag.h"

#define FLUSH_TO_ZERO $(1<<24)

// func enter(code *byte, operands *unsafe.Pointer, first, last int) int
// Go's ABI fixes FPCR at zero, so there is no need to save it.
TEXT ·enter(SB), NOSPLIT, $0-40
	MOVD code+0(FP), R3
	MOVD operands+8(FP), R0
	MOVD first+16(FP), R1
	MOVD last+24(FP), R2
	MOVD FLUSH_TO_ZERO, R4
	MSR  R4, FPCR
	CALL (R3)
	MSR  ZR, FPCR
	MOVD R0, ret+32(FP)
	RET
