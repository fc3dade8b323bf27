//go:build !purego

#include "textflag.h"

// In each loop, SI points at a block of x and DI at one of y, and CX counts the elements that are left.
#define NEXT_BLOCK \
	ADDQ $128, SI; \
	ADDQ $128, DI; \
	SUBQ $16, CX

#define DOT(at, sum) \
	VMOVUPD     at(SI), Y4; \
	VFMADD231PD at(DI), Y4, sum

TEXT ·dotBlocks(SB), NOSPLIT, $0-32
	MOVQ   x+0(FP), SI
	MOVQ   y+8(FP), DI
	MOVQ   n+16(FP), CX
	VXORPD Y0, Y0, Y0
	VXORPD Y1, Y1, Y1
	VXORPD Y2, Y2, Y2
	VXORPD Y3, Y3, Y3

loop:
	DOT(0, Y0)
	DOT(32, Y1)
	DOT(64, Y2)
	DOT(96, Y3)
	NEXT_BLOCK
	JNZ loop

	VADDPD       Y1, Y0, Y0
	VADDPD       Y3, Y2, Y2
	VADDPD       Y2, Y0, Y0
	VEXTRACTF128 $1, Y0, X1
	VADDPD       X1, X0, X0
	VHADDPD      X0, X0, X0
	VMOVSD       X0, ret+24(FP)
	VZEROUPPER
	RET

// Y0 holds alpha.
#define ADD_SCALED(at) \
	VMOVUPD     at(DI), Y1; \
	VFMADD231PD at(SI), Y0, Y1; \
	VMOVUPD     Y1, at(DI)

TEXT ·addScaledBlocks(SB), NOSPLIT, $0-32
	MOVQ         x+0(FP), SI
	MOVQ         y+8(FP), DI
	MOVQ         n+16(FP), CX
	VBROADCASTSD alpha+24(FP), Y0

loop:
	ADD_SCALED(0)
	ADD_SCALED(32)
	ADD_SCALED(64)
	ADD_SCALED(96)
	NEXT_BLOCK
	JNZ loop
	VZEROUPPER
	RET

// Y0 holds c, and Y1 holds s.
#define ROTATE(at) \
	VMOVUPD      at(SI), Y2; \
	VMOVUPD      at(DI), Y3; \
	VMULPD       Y0, Y2, Y4; \
	VMULPD       Y0, Y3, Y5; \
	VFMADD231PD  Y1, Y3, Y4; \
	VFNMADD231PD Y1, Y2, Y5; \
	VMOVUPD      Y4, at(SI); \
	VMOVUPD      Y5, at(DI)

TEXT ·rotateBlocks(SB), NOSPLIT, $0-40
	MOVQ         x+0(FP), SI
	MOVQ         y+8(FP), DI
	MOVQ         n+16(FP), CX
	VBROADCASTSD c+24(FP), Y0
	VBROADCASTSD s+32(FP), Y1

loop:
	ROTATE(0)
	ROTATE(32)
	ROTATE(64)
	ROTATE(96)
	NEXT_BLOCK
	JNZ loop
	VZEROUPPER
	RET
