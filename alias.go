package gradc

import (
	"io"
	"io/fs"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/runtime"
)

// The types of package runtime.
type (
	// A Module is a model's variables and functions: see [runtime.Module].
	Module = runtime.Module
	// A Func is a function of a module: see [runtime.Func].
	Func = runtime.Func
	// A Spec describes a variable, an input or an output.
	Spec = runtime.Spec
	// A Tensor is elements with a shape, as an input or a destination: see [runtime.Tensor].
	Tensor = runtime.Tensor
	// An Error is a check that failed during a call.
	Error = runtime.Error
	// An Option configures [Compile], or chooses what Save and Load cover.
	Option = runtime.Option
	// A Profile adds up the time spent in each kernel: see [runtime.Profile].
	Profile = runtime.Profile
	// A KernelTime is one row of a [Profile]: see [runtime.KernelTime].
	KernelTime = runtime.KernelTime
	// Elem is the set of Go types that hold elements: float32, float64, int32, int64, uint8, int8, bool, BFloat16 and Float16.
	Elem = runtime.Elem
	// A BFloat16 is an element of the type BF16: see [runtime.BFloat16].
	BFloat16 = runtime.BFloat16
	// A Float16 is an element of the type F16: see [runtime.Float16].
	Float16 = runtime.Float16
)

// NewBFloat16 rounds x to the nearest BFloat16, and a tie to the even one.
func NewBFloat16(x float32) BFloat16 { return runtime.NewBFloat16(x) }

// NewFloat16 rounds x to the nearest Float16, and a tie to the even one. From 65520 up that is an infinity.
func NewFloat16(x float32) Float16 { return runtime.NewFloat16(x) }

// NewTensor returns a tensor that shares data's memory. With no shape it is a scalar.
func NewTensor[T Elem](data []T, shape ...int) *Tensor {
	return runtime.NewTensor(data, shape...)
}

// Values returns t's elements, not a copy of them, or nil if they are not of type T.
func Values[T Elem](t *Tensor) []T { return runtime.Values[T](t) }

// From gives the variables their first values from a checkpoint, with the options
// of Load. Several are read in order: see [runtime.From].
func From(path string, opts ...Option) Option { return runtime.From(path, opts...) }

// FromFS is like [From], for a file in fsys, which may be an embed.FS.
func FromFS(fsys fs.FS, name string, opts ...Option) Option {
	return runtime.FromFS(fsys, name, opts...)
}

// Seed sets the seed of the variables' first values and of all random draws. The default is 0.
func Seed(seed int64) Option { return runtime.Seed(seed) }

// Threads sets the most threads that one call uses. The default is GOMAXPROCS.
func Threads(n int) Option { return runtime.Threads(n) }

// Backend chooses the code that runs: "avx512", "avx2", "neon" or "interpreter". The
// default is $GRADC_BACKEND, or else the fastest that the processor runs. Where the
// system refuses executable memory, the interpreter takes over: see [Program.Warnings].
// Importing package gpu adds "vulkan".
func Backend(name string) Option { return runtime.Backend(name) }

// Precision stores the weights of the model's linear layers and embeddings in less
// precision, as [builder.Graph.WithPrecision] does for a scope.
func Precision(p builder.Precision) Option { return runtime.Precision(p) }

// Profiling records each call's kernels in p.
func Profiling(p *Profile) Option { return runtime.Profiling(p) }

// WarningsTo sends warnings to w, in place of the standard logger. If w is nil, they go
// nowhere. [Program.Warnings] has them either way.
func WarningsTo(w io.Writer) Option { return runtime.WarningsTo(w) }

// Only limits a checkpoint to the variables in these scopes. In a scope, * stands for any text.
func Only(scopes ...string) Option { return runtime.Only(scopes...) }

// Except leaves the variables in these scopes out of a checkpoint.
func Except(scopes ...string) Option { return runtime.Except(scopes...) }

// Rename moves the scope old to new on the way to or from a checkpoint: see [runtime.Rename].
func Rename(old, new string) Option { return runtime.Rename(old, new) }

// RenameFunc changes each name on the way to or from a checkpoint, and leaves out those
// for which f returns "": see [runtime.RenameFunc].
func RenameFunc(f func(name string) string) Option { return runtime.RenameFunc(f) }

// AllowMissing lets a checkpoint lack variables in these scopes, which then keep their values.
func AllowMissing(scopes ...string) Option { return runtime.AllowMissing(scopes...) }

// AllowUnexpected lets a checkpoint have tensors in these scopes for which the model has no variable.
func AllowUnexpected(scopes ...string) Option { return runtime.AllowUnexpected(scopes...) }

// WeightsOnly leaves the optimizers' state and the state of random draws out of a checkpoint.
func WeightsOnly() Option { return runtime.WeightsOnly() }
