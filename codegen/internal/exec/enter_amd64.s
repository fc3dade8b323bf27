#include "textflag.h"

// Go's ABI fixes MXCSR, so there is no need to save it. The second word adds
// flush-to-zero and denormals-are-zero.
DATA mxcsr<>+0(SB)/4, $0x1F80
DATA mxcsr<>+4(SB)/4, $0x9FC0
GLOBL mxcsr<>(SB), RODATA|NOPTR, $8

// func enter(code *byte, operands *unsafe.Pointer, first, last int) int
TEXT ·enter(SB), NOSPLIT, $0-40
	MOVQ    code+0(FP), AX
	MOVQ    operands+8(FP), DI
	MOVQ    first+16(FP), SI
	MOVQ    last+24(FP), DX
	LDMXCSR mxcsr<>+4(SB)
	CALL    AX
	VZEROUPPER
	LDMXCSR mxcsr<>+0(SB)
	MOVQ    AX, ret+32(FP)
	RET
