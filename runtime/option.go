package runtime

import (
	"io"
	"io/fs"

	"github.com/gradc/gradc/internal/quant"
)

// An Option configures a new module ([From], [FromFS], [Seed], [Threads], [Backend], [Profiling],
// [WarningsTo], [Precision]), or chooses what a checkpoint covers ([Only], [Except], [Rename], [RenameFunc],
// [WeightsOnly], [AllowMissing], [AllowUnexpected]). Giving one where it has no meaning is an error.
type Option struct {
	name       string
	module     func(*settings)
	checkpoint func(*selection)
}

type settings struct {
	seed     int64
	threads  int
	backend  string
	profile  *Profile
	warnings io.Writer // nil for the standard logger

	origins []origin
	// readOrigins comes with them, so that a program which reads no checkpoint links no reader.
	readOrigins func(*Module, []origin, staging) ([]*loader, error)

	precision quant.Precision
}

// From gives a new module's variables their first values from the checkpoint at path. It
// takes the files and the options of [Module.Load], but draws no values only to replace
// them, and holds no second copy. The file is not needed once the module has been made.
//
// Several are read in order, and the last to have a variable decides. A variable that one
// lacks is no error if another has it.
func From(path string, opts ...Option) Option {
	return FromFS(disk{}, path, opts...)
}

// FromFS is like [From], for a file in fsys, which may be an embed.FS.
func FromFS(fsys fs.FS, name string, opts ...Option) Option {
	return Option{name: "From", module: func(s *settings) {
		s.origins = append(s.origins, origin{fsys, name, opts})
		s.readOrigins = (*Module).readOrigins
	}}
}

// Seed sets the seed of the variables' first values and of all random draws. The default is 0.
func Seed(seed int64) Option {
	return Option{name: "Seed", module: func(s *settings) { s.seed = seed }}
}

// Threads sets the most threads that one call uses. The default, and the limit,
// is GOMAXPROCS. Results do not depend on it.
func Threads(n int) Option {
	return Option{name: "Threads", module: func(s *settings) { s.threads = n }}
}

// Backend chooses the code that runs: "avx512", "avx2", "neon" or "interpreter".
// Importing package gpu adds "vulkan".
// A generated model has plain "go" in place of the last, and takes either name.
// The default is $GRADC_BACKEND, or else the fastest that the processor runs.
func Backend(name string) Option {
	return Option{name: "Backend", module: func(s *settings) { s.backend = name }}
}

// Precision compiles the whole model as if in a scope from the builder's WithPrecision. A
// generated model has the precision that it was generated with, and refuses this option.
func Precision(p quant.Precision) Option {
	return Option{name: "Precision", module: func(s *settings) { s.precision = p }}
}

// PrecisionOf returns the precision that the options ask for.
//
// It is for gradc's own packages, and may change in any release.
func PrecisionOf(opts []Option) quant.Precision {
	var s settings
	for _, o := range opts {
		if o.module != nil {
			o.module(&s)
		}
	}
	return s.precision
}

// WarningsTo sends the compiler's warnings to w, in place of the standard logger. If w
// is nil, they go nowhere. A generated model has none: gradc gen has shown them.
func WarningsTo(w io.Writer) Option {
	if w == nil {
		w = io.Discard
	}
	return Option{name: "WarningsTo", module: func(s *settings) { s.warnings = w }}
}

// Only limits a checkpoint to the variables in these scopes. A variable's full
// name also counts as a scope, and * stands for any text, as in "*.lora_A".
func Only(scopes ...string) Option {
	return Option{name: "Only", checkpoint: func(s *selection) {
		s.limited, s.only = true, append(s.only, scopes...)
	}}
}

// Except leaves the variables in these scopes out of a checkpoint.
func Except(scopes ...string) Option {
	return Option{name: "Except", checkpoint: func(s *selection) { s.except = append(s.except, scopes...) }}
}

// Rename moves the scope old to new on the way: Save writes the module's old as
// new, and Load reads the file's old into the module's new. Either may be "", the
// top level. The first Rename that fits a name applies. [Only] and [Except] always
// use the module's names.
func Rename(old, new string) Option {
	return Option{name: "Rename", checkpoint: func(s *selection) { s.renames = append(s.renames, rename{old, new}) }}
}

// RenameFunc changes each name on the way, before any [Rename] does: Save gives f the
// module's names, and Load the file's. A name for which f returns "" is left out.
func RenameFunc(f func(name string) string) Option {
	return Option{name: "RenameFunc", checkpoint: func(s *selection) { s.renamers = append(s.renamers, f) }}
}

// AllowMissing lets a checkpoint lack variables in these scopes, which then keep their
// values. Those that it has are loaded. Save ignores this option.
func AllowMissing(scopes ...string) Option {
	return Option{name: "AllowMissing", checkpoint: func(s *selection) { s.missing = append(s.missing, scopes...) }}
}

// AllowUnexpected lets a checkpoint have tensors in these scopes, once they are renamed, for
// which the module has no variable. Save ignores this option.
func AllowUnexpected(scopes ...string) Option {
	return Option{name: "AllowUnexpected", checkpoint: func(s *selection) { s.unexpected = append(s.unexpected, scopes...) }}
}

// WeightsOnly leaves out the optimizers' state and the state of random draws.
// What remains is a PyTorch state dict.
func WeightsOnly() Option {
	return Option{name: "WeightsOnly", checkpoint: func(s *selection) { s.weightsOnly = true }}
}
