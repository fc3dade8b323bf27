#include "textflag.h"

#define FLUSH_TO_ZERO $(1<<24)

// No cache line is shorter. macOS does not let a program ask for the real size.
#define LINE $16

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

// func flush(code *byte, size int)
TEXT ·flush(SB), NOSPLIT, $0-16
	MOVD code+0(FP), R1
	MOVD size+8(FP), R2
	ADD  R1, R2
	MOVD R1, R0

clean:
	DC  CVAU, R0
	ADD LINE, R0
	CMP R2, R0
	BLO clean
	DSB $11
	MOVD R1, R0

invalidate:
	WORD $0xd50b7520 // IC IVAU, R0
	ADD  LINE, R0
	CMP  R2, R0
	BLO  invalidate
	DSB  $11
	ISB  $15
	RET
