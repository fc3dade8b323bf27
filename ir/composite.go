package ir

// The composites. They keep their names until the decompose pass, so that
// gradient IR reads well, their derivatives are the stable ones, and the checks
// see what the user meant.
const (
	ReLU    Op = "relu"
	Sigmoid Op = "sigmoid"
	Sign    Op = "sign"

	LogSigmoid Op = "log_sigmoid"
	GELU       Op = "gelu"
	GELUTanh   Op = "gelu_tanh" // PyTorch's approximation of GELU
	XLogY      Op = "xlogy"     // x * log(y), but 0 where x is 0 and y is not NaN
	Sinh       Op = "sinh"
	Cosh       Op = "cosh"

	Asinh     Op = "asinh"
	Acosh     Op = "acosh"
	Atanh     Op = "atanh"
	Erfc      Op = "erfc"
	ErfInv    Op = "erfinv"
	LogNdtr   Op = "log_ndtr"  // the logarithm of the standard normal distribution function
	Lgamma    Op = "lgamma"    // log|Γ(x)|
	Polygamma Op = "polygamma" // the derivative of Lgamma whose order is Count + 1

	// Standardize returns (x-mean)/sqrt(variance+Number), and the mean and the
	// biased variance, which are taken along Axes and lack them.
	Standardize Op = "standardize"

	Softmax    Op = "softmax"     // along Axis
	LogSoftmax Op = "log_softmax" // along Axis

	Mean      Op = "mean"
	LogSumExp Op = "logsumexp"
	ArgMax    Op = "argmax" // the i32 index of the first greatest element along Axis, NaN being the greatest
	ArgMin    Op = "argmin" // the same for the least element, NaN being the least

	// Random (key, counters...) is floats of the type To, uniform in [0, 1). They are
	// a function of the key, of Name (that of the function that draws), of Count (the
	// draw's ordinal in it), of the counters (the enclosing loops' iterations, as i32 scalars),
	// and of the element's place. With a Start, the result is the part from there on of a draw of the shape Size.
	Random Op = "random"
)

var composites = map[Op]row{
	ReLU:    {1, same(numbers), Composite | Elementwise | Saves},
	Sigmoid: {1, same(floats), Composite | Elementwise | Saves},
	Sign:    {1, same(numbers), Composite | Elementwise | Flat},

	LogSigmoid: {1, same(floats), Composite | Elementwise | Saves},
	GELU:       {1, same(floats), Composite | Elementwise | Saves},
	GELUTanh:   {1, same(floats), Composite | Elementwise | Saves},
	XLogY:      {2, same(floats), Composite | Elementwise | Saves},
	Sinh:       {1, same(floats), Composite | Elementwise | Saves},
	Cosh:       {1, same(floats), Composite | Elementwise | Saves},

	Asinh:     {1, same(floats), Composite | Elementwise | Saves},
	Acosh:     {1, same(floats), Composite | Elementwise | Saves},
	Atanh:     {1, same(floats), Composite | Elementwise | Saves},
	Erfc:      {1, same(floats), Composite | Elementwise | Saves},
	ErfInv:    {1, same(floats), Composite | Elementwise | Saves},
	LogNdtr:   {1, same(floats), Composite | Elementwise | Saves},
	Lgamma:    {1, same(floats), Composite | Elementwise | Saves},
	Polygamma: {1, inferPolygamma, Composite | Elementwise | Saves},

	Standardize: {1, inferStandardize, Composite | Saves},

	Softmax:    {1, along(floats), Composite | Saves},
	LogSoftmax: {1, along(floats), Composite | Saves},

	Mean:      {1, reduce(floats), Composite | Reduction},
	LogSumExp: {1, reduce(floats), Composite | Reduction | Saves},
	ArgMax:    {1, inferArgMax, Composite},
	ArgMin:    {1, inferArgMax, Composite},

	Random: {atLeast(1), inferRandom, Composite},
}
