package ir

// The primitives: the ops that the interpreter and the code generator know.
// Operands are written in lower case and attributes capitalised.
const (
	Const Op = "const" // Data
	Iota  Op = "iota"  // an i32 of To's shape, in which each element is its index along Axis

	// Of any number type. Integers wrap. Their division truncates, and by zero gives 0.
	// In a tie, Max and Min share the gradient; with the Name "first" it goes to the first.
	Neg Op = "neg"
	Abs Op = "abs"
	Add Op = "add"
	Sub Op = "sub"
	Mul Op = "mul"
	Div Op = "div"
	Rem Op = "rem" // has the sign of the first operand
	Max Op = "max" // NaN if either operand is
	Min Op = "min" // NaN if either operand is

	// Of floats.
	Sqrt  Op = "sqrt"
	Exp   Op = "exp"
	Expm1 Op = "expm1"
	Log   Op = "log"
	Log1p Op = "log1p"
	Tanh  Op = "tanh"
	Erf   Op = "erf"
	Sin   Op = "sin"
	Cos   Op = "cos"
	Floor Op = "floor"
	Round Op = "round" // halves to even
	Pow   Op = "pow"
	Atan2 Op = "atan2"

	// Of bools, or of the bits of integers.
	Not Op = "not"
	And Op = "and"
	Or  Op = "or"
	Xor Op = "xor"
	Shr Op = "shr" // shifts an i32 or i64 right by Count bits, filling with zeros

	// Comparisons of any type. Only Ne is true of a NaN.
	Eq Op = "eq"
	Ne Op = "ne"
	Lt Op = "lt"
	Le Op = "le"

	// Copy returns its operand. It asks the back end to put a view in memory, in row-major order.
	Copy Op = "copy"

	Select Op = "select" // (cond, x, y): x where cond is true, else y
	// Convert changes x to To's element type. To a bool it is x != 0; between
	// integers it keeps the low bits; from a float it truncates, and is
	// unspecified if the result does not fit. To BF16 or F16 it converts to F32, and
	// rounds that to nearest even.
	Convert Op = "convert"

	// Check (x, ok) returns x, and fails the call with Code and Message unless
	// every element of ok, which has x's shape, is true.
	Check Op = "check"
	// CheckFinite is a Check that no element of its one operand is NaN or infinite.
	CheckFinite Op = "check_finite"

	Reshape   Op = "reshape"   // to To's shape
	Broadcast Op = "broadcast" // to To's shape; x's axis i becomes Axes[i], of the same size
	Transpose Op = "transpose" // the result's axis i is x's axis Axes[i]
	Slice     Op = "slice"     // on axis i, Size[i] elements from Start[i], Step[i] apart; a step may be negative
	// Window slides a window along Axes. Each of these becomes the windows'
	// positions, Step[i] apart. New last axes hold each window's Size[i]
	// elements, Dilate[i] apart. The layout pass adds Low and High, which change
	// no value: they promise so many zeros at the ends of each of the Axes.
	Window Op = "window"

	// Unwindow is the adjoint of Window: it adds each window back to its place
	// in a tensor of To's shape.
	Unwindow Op = "unwindow"

	// Pad (x, fill) puts Low[i] copies of the scalar fill before axis i and
	// High[i] after it, and spreads x's elements Step[i] apart.
	Pad    Op = "pad"
	Concat Op = "concat" // along Axis

	// Gather (x, index) replaces x's Axis by the axes of the i32 index. The first
	// Batch axes of both are shared, and appear once. An index out of range is
	// clamped, so the op cannot fail: a Check comes before it.
	Gather Op = "gather"
	// ScatterAdd and ScatterSet (x, index, update) return x with update, which
	// has the shape of Gather(x, index), added or written to the places that
	// Gather would read, in row-major order.
	ScatterAdd Op = "scatter_add"
	ScatterSet Op = "scatter_set"

	// ScatterMax and ScatterMin are like ScatterAdd, but combine as Max and Min do. All the
	// elements that equal a place's result share its gradient.
	ScatterMax Op = "scatter_max"
	ScatterMin Op = "scatter_min"

	// ScatterDrop is ScatterAdd, but drops an update whose index is out of range. If its Name is
	// "disjoint", the update is x itself, and no place both gives an update and takes one.
	ScatterDrop Op = "scatter_drop"

	// LastOccurrence gives, for each i32 index, the place along the last axis of the
	// last one that equals it, once all are clamped to lie from 0 up to Count.
	LastOccurrence Op = "last_occurrence"

	// Reductions of numbers. Over nothing, Amax and Amin give the type's lowest
	// and highest value. They treat ties as Max and Min do.
	Sum  Op = "sum"
	Prod Op = "prod"
	Amax Op = "amax" // NaN if any element is
	Amin Op = "amin" // NaN if any element is

	CumSum  Op = "cumsum"  // along Axis, from its end if Reverse
	ArgSort Op = "argsort" // the i32 indices that sort Axis stably, NaN being the greatest; descending if Reverse

	Dot Op = "dot" // a matmul over the axes that Formula names, of floats or of i32, which wraps

	// Conv (x, w) is PyTorch's convolution of x [N, C, spatial...] with
	// w [O, C/Groups, kernel...], with Step, Dilate, and Low and High zeros
	// around each spatial axis. ConvInput (dy, w) and ConvWeight (x, dy) are its
	// two adjoints, with the same attributes and the result's type in To. They take the types that Dot does.
	Conv       Op = "conv"
	ConvInput  Op = "conv_input"
	ConvWeight Op = "conv_weight"

	// Barrier returns its operands. No rewrite looks through it, so equal work on
	// its two sides is not shared, and what uses one result runs after all
	// operands are ready.
	Barrier Op = "barrier"

	// HostStart (token, xs...) begins the host call Name, labelled Message, which
	// may change its own copy of xs. It returns a token and these copies, which
	// only a HostWait may use. HostWait (token, copies...) returns a token and
	// the finished values. A token is a bool scalar; it keeps host calls in order.
	HostStart Op = "host_start"
	HostWait  Op = "host_wait"
)

var primitives = map[Op]row{
	Const: {0, inferConst, 0},
	Iota:  {0, inferIota, 0},

	Neg: {1, same(numbers), Elementwise},
	Abs: {1, same(numbers), Elementwise | Saves},
	Add: {2, same(numbers), Elementwise},
	Sub: {2, same(numbers), Elementwise},
	Mul: {2, same(numbers), Elementwise | Saves},
	Div: {2, same(numbers), Elementwise | Saves},
	Rem: {2, same(numbers), Elementwise | Saves},
	Max: {2, same(numbers), Elementwise | Saves},
	Min: {2, same(numbers), Elementwise | Saves},

	Sqrt:  {1, same(floats), Elementwise | Saves},
	Exp:   {1, same(floats), Elementwise | Saves},
	Expm1: {1, same(floats), Elementwise | Saves},
	Log:   {1, same(floats), Elementwise | Saves},
	Log1p: {1, same(floats), Elementwise | Saves},
	Tanh:  {1, same(floats), Elementwise | Saves},
	Erf:   {1, same(floats), Elementwise | Saves},
	Sin:   {1, same(floats), Elementwise | Saves},
	Cos:   {1, same(floats), Elementwise | Saves},
	Floor: {1, same(floats), Elementwise | Flat},
	Round: {1, same(floats), Elementwise | Flat},
	Pow:   {2, same(floats), Elementwise | Saves},
	Atan2: {2, same(floats), Elementwise | Saves},

	Not: {1, same(bits), Elementwise},
	And: {2, same(bits), Elementwise},
	Or:  {2, same(bits), Elementwise},
	Xor: {2, same(bits), Elementwise},
	Shr: {1, inferShift, Elementwise},

	Eq: {2, inferCompare, Elementwise},
	Ne: {2, inferCompare, Elementwise},
	Lt: {2, inferCompare, Elementwise},
	Le: {2, inferCompare, Elementwise},

	Copy:    {1, same(anything), Elementwise},
	Select:  {3, inferSelect, Elementwise | Saves},
	Convert: {1, inferConvert, Elementwise},

	Check:       {2, inferCheck, Elementwise | Effect},
	CheckFinite: {1, same(floats), Elementwise | Effect},

	Reshape:   {1, inferReshape, View},
	Broadcast: {1, inferBroadcast, View},
	Transpose: {1, inferTranspose, View},
	Slice:     {1, inferSlice, View},
	Window:    {1, inferWindow, View},

	Unwindow: {1, inferUnwindow, 0},
	Pad:      {2, inferPad, 0},
	Concat:   {atLeast(1), inferConcat, 0},

	Gather:     {2, inferGather, Saves},
	ScatterAdd: {3, inferScatter(numbers), Saves},
	ScatterMax: {3, inferScatter(numbers), Saves},
	ScatterMin: {3, inferScatter(numbers), Saves},
	ScatterSet: {3, inferScatter(anything), Saves},

	ScatterDrop:    {3, inferScatter(floats), Saves},
	LastOccurrence: {1, inferLastOccurrence, 0},

	Sum:  {1, reduce(numbers), Reduction},
	Prod: {1, reduce(numbers), Reduction | Saves},
	Amax: {1, reduce(numbers), Reduction | Saves},
	Amin: {1, reduce(numbers), Reduction | Saves},

	CumSum:  {1, along(numbers), 0},
	ArgSort: {1, inferArgSort, 0},

	Dot:        {2, inferDot, Saves},
	Conv:       {2, inferConv, Saves},
	ConvInput:  {2, inferConvInput, Saves},
	ConvWeight: {2, inferConvWeight, Saves},

	Barrier:   {atLeast(1), operandTypes, 0},
	HostStart: {atLeast(2), inferHost, Effect},
	HostWait:  {atLeast(2), inferHost, Effect},
}
