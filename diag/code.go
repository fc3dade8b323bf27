package diag

// A Code names a kind of finding. Codes never change. docs/diagnostics.md has a
// faulty program and its fix for each.
type Code string

// Programs that are not well formed.
const (
	Shape     Code = "shape"      // an op's operands or arguments do not fit it
	Misuse    Code = "misuse"     // a call that is wrong whatever the shapes, such as a name declared twice
	Padding   Code = "padding"    // a selection enters an op that has no rule for its padding
	FixedSize Code = "fixed-size" // a function with a varying axis fits only the declared size
)

// Mistakes in the flow of gradients.
const (
	BackwardTwice          Code = "backward-twice"           // a Backward needs values that an earlier one freed
	StateCarriesGraph      Code = "state-carries-graph"      // a state's history would be needed in the next call
	ForeignValue           Code = "foreign-value"            // a tensor is used outside the run that made it
	NoGradient             Code = "no-gradient"              // no differentiable path leads to what needs a gradient
	NothingToDifferentiate Code = "nothing-to-differentiate" // a Backward gives no gradient
	NonScalarLoss          Code = "non-scalar-loss"          // a loss has more than one element
	TwoVersions            Code = "two-versions"             // a loss read a variable before and after an assignment
	DeadTerm               Code = "dead-term"                // a term of a loss trains nothing
	DroppedResult          Code = "dropped-result"           // a result is never used
	TargetLeak             Code = "target-leak"              // a loss also trains its target
	FirstOrder             Code = "first-order"              // an outer gradient ignores an inner step that was assigned
)

// Mistakes in updating parameters.
const (
	NotUpdated     Code = "not-updated"     // a parameter should learn or follow another, but nothing updates it
	FrozenUpdated  Code = "frozen-updated"  // an optimizer holds a frozen parameter
	NarrowWeight   Code = "narrow-weight"   // a weight of less precision is trained or assigned
	DoubleUpdate   Code = "double-update"   // one gradient updates a parameter twice
	CancelledParam Code = "cancelled-param" // a parameter's gradient is identically zero
	DeadInit       Code = "dead-init"       // the initial values keep a gradient at zero
)

// Training that cannot work, and work that cancels.
const (
	NeverStepped     Code = "never-stepped"      // no function calls an optimizer's Step
	ZeroRate         Code = "zero-rate"          // a learning rate is 0, or drops there at once
	Uphill           Code = "uphill"             // each step makes the fit worse
	DropoutAtLoss    Code = "dropout-at-loss"    // dropout zeroes the predictions themselves
	DataFreeGradient Code = "data-free-gradient" // a gradient does not depend on the data
	MaskedParam      Code = "masked-param"       // a constant mask cuts a parameter off
	UnusedBlock      Code = "unused-block"       // a chunk of a fused weight gets no gradient
	ReducedLoss      Code = "reduced-loss"       // a loss that has been averaged is used as if it had one element for each sample
	FixedNoise       Code = "fixed-noise"        // noise that was drawn once is added in every step
	SameOperands     Code = "same-operands"      // an op has one value on both sides, which makes it trivial
)

// Mistakes in what values mean.
const (
	SingularPoint   Code = "singular-point"   // a value can reach a point where a derivative is infinite
	OuterBroadcast  Code = "outer-broadcast"  // [N,1] and [N] broadcast to [N,N]
	DoubleSquash    Code = "double-squash"    // probabilities, or shrunk cosines, enter a loss that takes logits
	ProbNotLog      Code = "prob-not-log"     // a loss that takes log-probabilities is given something else
	LabelDomain     Code = "label-domain"     // a label is not one that its loss takes; also at run time
	SoftmaxAxis     Code = "softmax-axis"     // a softmax runs over the batch, or over one element
	ModeMismatch    Code = "mode-mismatch"    // a function that does not train runs layers in training mode
	LayerMismatch   Code = "layer-mismatch"   // a function joins two layers otherwise than they were trained
	InvertedMask    Code = "inverted-mask"    // an attention sees only the padding
	PartwiseProduct Code = "partwise-product" // two spectra are multiplied as real tensors
	EmptyBand       Code = "empty-band"       // a mel filter covers no bin
)

// Mistakes in where axes and labels go.
const (
	MixedSamples  Code = "mixed-samples"  // one sample's prediction depends on another sample by accident
	ScrambledAxes Code = "scrambled-axes" // a reshape stands where a permutation was meant
	WrongAxis     Code = "wrong-axis"     // a softmax, a norm or a layer runs along an axis that does not fit it
	VisibleLabel  Code = "visible-label"  // a prediction can see its own label
)

// What the system does not allow.
const (
	Interpreted Code = "interpreted"  // executable memory is refused, so the interpreter runs the program
	SoftwareGPU Code = "software-gpu" // there is no GPU, so a driver imitates one on the CPU
)

// Failures of a call.
const (
	NonFinite      Code = "non-finite"      // a loss or a gradient behind an assignment is NaN or infinite
	CheckFailed    Code = "check-failed"    // a check of the model's own does not hold
	IndexRange     Code = "index-range"     // an index is out of range
	LengthMismatch Code = "length-mismatch" // selections of different lengths meet
	SingularMatrix Code = "singular-matrix" // a matrix is singular, or not positive definite
	EmptyMask      Code = "empty-mask"      // an op needs an element, but nothing was selected
)
