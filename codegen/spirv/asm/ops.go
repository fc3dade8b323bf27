package asm

// The numbers in this file are those of the SPIR-V specification, and of GLSL.std.450.

// An Op is an instruction. The specification defines it, under the same name.
type Op uint32

// The ops on values.
const (
	ConvertFToS Op = 110
	ConvertSToF Op = 111
	UConvert    Op = 113
	SConvert    Op = 114
	FConvert    Op = 115

	SNegate Op = 126
	FNegate Op = 127
	IAdd    Op = 128
	FAdd    Op = 129
	ISub    Op = 130
	FSub    Op = 131
	IMul    Op = 132
	FMul    Op = 133
	UDiv    Op = 134
	SDiv    Op = 135
	FDiv    Op = 136
	UMod    Op = 137

	IsNan             Op = 156
	LogicalEqual      Op = 164
	LogicalNotEqual   Op = 165
	LogicalOr         Op = 166
	LogicalAnd        Op = 167
	LogicalNot        Op = 168
	Select            Op = 169
	IEqual            Op = 170
	INotEqual         Op = 171
	ULessThan         Op = 176
	SLessThan         Op = 177
	ULessThanEqual    Op = 178
	SLessThanEqual    Op = 179
	FOrdEqual         Op = 180
	FUnordNotEqual    Op = 183
	FOrdLessThan      Op = 184
	FOrdLessThanEqual Op = 188

	ShiftRightLogical    Op = 194
	ShiftRightArithmetic Op = 195
	ShiftLeftLogical     Op = 196
	BitwiseOr            Op = 197
	BitwiseXor           Op = 198
	BitwiseAnd           Op = 199
	Not                  Op = 200
	BitFieldSExtract     Op = 202

	CooperativeMatrixMulAdd Op = 4459
)

// glsl is added to the number of an op of the extended set, which is no opcode.
const glsl Op = 1 << 16

// The ops of the extended set.
const (
	FAbs           = glsl + 4
	SAbs           = glsl + 5
	Sqrt           = glsl + 31
	UMin           = glsl + 38
	SMin           = glsl + 39
	SMax           = glsl + 42
	SClamp         = glsl + 45
	Fma            = glsl + 50
	UnpackHalf2x16 = glsl + 62
	findUMsb       = glsl + 75
)

func (op Op) isTest() bool { return IsNan <= op && op <= FOrdLessThanEqual && op != Select }

// moves reports whether op hands on the bits of its operands, whatever they mean.
func (op Op) moves() bool {
	return op == Select || op == opBitcast || op == opCompositeConstruct || op == opFunctionCall
}

func (op Op) rounds() bool { return op == FAdd || op == FSub || op == FMul || op == FDiv || op == Fma }

const (
	opExtension          Op = 10
	opExtInstImport      Op = 11
	opExtInst            Op = 12
	opMemoryModel        Op = 14
	opEntryPoint         Op = 15
	opExecutionMode      Op = 16
	opCapability         Op = 17
	opTypeVoid           Op = 19
	opTypeBool           Op = 20
	opTypeInt            Op = 21
	opTypeFloat          Op = 22
	opTypeVector         Op = 23
	opTypeArray          Op = 28
	opTypeStruct         Op = 30
	opTypePointer        Op = 32
	opTypeFunction       Op = 33
	opConstantTrue       Op = 41
	opConstantFalse      Op = 42
	opConstant           Op = 43
	opConstantComposite  Op = 44
	opFunction           Op = 54
	opFunctionParameter  Op = 55
	opFunctionEnd        Op = 56
	opFunctionCall       Op = 57
	opVariable           Op = 59
	opLoad               Op = 61
	opStore              Op = 62
	opAccessChain        Op = 65
	opDecorate           Op = 71
	opMemberDecorate     Op = 72
	opCompositeConstruct Op = 80
	opCompositeExtract   Op = 81
	opConvertUToPtr      Op = 120
	opBitcast            Op = 124
	opControlBarrier     Op = 224
	opAtomicUMin         Op = 237
	opLoopMerge          Op = 246
	opSelectionMerge     Op = 247
	opLabel              Op = 248
	opBranch             Op = 249
	opBranchConditional  Op = 250
	opReturn             Op = 253
	opReturnValue        Op = 254
	opShuffleXor         Op = 346
	opTypeMatrix         Op = 4456
	opLoadMatrix         Op = 4457
	opStoreMatrix        Op = 4458
)

// A FloatControl is a behaviour of floats that a shader gets only by asking.
type FloatControl uint32

// The float controls.
const (
	DenormPreserve           FloatControl = 4459
	SignedZeroInfNanPreserve FloatControl = 4461
	RoundingModeRTE          FloatControl = 4462
)

type capability uint32

const (
	canShade             capability = 1
	canF16               capability = 9
	canF64               capability = 10
	canI64               capability = 11
	canSubgroups         capability = 61
	canShuffle           capability = 65
	canStore16Bits       capability = 4433
	canStore8Bits        capability = 4448
	canKeepSubnormals    capability = 4464
	canKeepNaN           capability = 4466
	canRoundToEven       capability = 4467
	canBF16              capability = 5116
	canCooperateInBF16   capability = 5118
	canVulkanMemoryModel capability = 5345
	canAddress           capability = 5347
	canCooperate         capability = 6022
)

var (
	typeCapabilities = map[Type]capability{
		I8: canStore8Bits, I16: canStore16Bits, I64: canI64, BF16: canBF16, F16: canF16, F64: canF64,
	}
	controlCapabilities = map[FloatControl]capability{
		DenormPreserve: canKeepSubnormals, SignedZeroInfNanPreserve: canKeepNaN, RoundingModeRTE: canRoundToEven,
	}
	extensions = map[capability]string{canBF16: "SPV_KHR_bfloat16", canCooperate: "SPV_KHR_cooperative_matrix"}
)

type storage uint32

const (
	inInput         storage = 1
	inWorkgroup     storage = 4
	inFunction      storage = 7
	inPushConstants storage = 9
	inDevice        storage = 5349
)

const (
	addressingPhysical = 5348
	modelGLSL450       = 1
	modelVulkan        = 3
	executionCompute   = 5
	modeLocalSize      = 17
	encodingBF16       = 0

	decorationBlock         = 2
	decorationBuiltin       = 11
	decorationOffset        = 35
	decorationNoContraction = 42

	scopeDevice      = 1
	scopeWorkgroup   = 2
	scopeSubgroup    = 3
	scopeQueueFamily = 5

	semanticsAcquireRelease = 0x8
	semanticsDevice         = 0x40
	semanticsShared         = 0x100

	accessAligned       = 0x2
	accessMakeAvailable = 0x8
	accessMakeVisible   = 0x10
	accessNonPrivate    = 0x20

	layoutRows    = 0
	layoutColumns = 1
)
