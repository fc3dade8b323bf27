package oracle

import (
	"maps"
	"math"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
)

type (
	T    = builder.Tensor
	list = []builder.Tensor
)

// ops says how each of PyTorch's functions is written in gradc.
var ops = func() map[string]definition {
	all := maps.Clone(layers)
	for name, f := range unary {
		all[name] = single(func(c *call) T { return f(c.x) })
	}
	for name, f := range binary {
		// Some cases pair [3,1,7] with [3,1], which gradc takes for a mistake unless told.
		all[name] = single(func(c *call) T { return f(c.x, c.xs[1]).Allow(diag.OuterBroadcast) })
	}
	for name, f := range reductions {
		all[name] = single(func(c *call) T { return c.reduce(f) })
	}
	for _, table := range []map[string]func(*call) T{methods, functions} {
		for name, f := range table {
			all[name] = single(f)
		}
	}
	for name, f := range multiple {
		all[name] = func(c *call) func() list { return func() list { return f(c) } }
	}
	return all
}()

func single(f func(*call) T) definition {
	return func(c *call) func() list { return func() list { return list{f(c)} } }
}

var unary = map[string]func(T) T{
	"neg": T.Neg, "abs": T.Abs, "sign": T.Sign, "square": T.Square, "reciprocal": T.Reciprocal, "sqrt": T.Sqrt,
	"rsqrt": T.Rsqrt, "exp": T.Exp, "expm1": T.Expm1, "log": T.Log, "log2": T.Log2, "log10": T.Log10, "log1p": T.Log1p,
	"sin": T.Sin, "cos": T.Cos, "tan": T.Tan, "asin": T.Asin, "acos": T.Acos, "atan": T.Atan, "sinh": T.Sinh,
	"cosh": T.Cosh, "tanh": T.Tanh, "sigmoid": T.Sigmoid, "erf": T.Erf,
	"floor": T.Floor, "ceil": T.Ceil, "round": T.Round, "trunc": T.Trunc,
	"relu": T.ReLU, "relu6": T.ReLU6, "selu": T.SELU, "silu": T.SiLU, "mish": T.Mish, "softsign": T.Softsign,
	"logsigmoid": T.LogSigmoid, "hardsigmoid": T.Hardsigmoid, "hardswish": T.Hardswish,
	"detach": T.Detach, "logical_not": T.Not, "isnan": T.IsNaN, "isinf": T.IsInf, "isfinite": T.IsFinite,
	"diag_embed": T.DiagEmbed, "nonzero": T.NonZero,
}

var binary = map[string]func(T, builder.Operand) T{
	"mul": T.Mul, "maximum": T.Maximum, "minimum": T.Minimum, "atan2": T.Atan2, "logaddexp": T.LogAddExp,
	"remainder": T.Remainder, "fmod": T.Fmod, "xlogy": T.XLogY,
	"eq": T.Eq, "ne": T.Ne, "lt": T.Lt, "le": T.Le, "gt": T.Gt, "ge": T.Ge,
	"logical_and": T.And, "logical_or": T.Or, "logical_xor": T.Xor,
}

var reductions = map[string]func(T, ...int) T{
	"sum": T.Sum, "mean": T.Mean, "amax": T.Amax, "amin": T.Amin, "logsumexp": T.LogSumExp,
	"prod": T.Prod, "any": T.Any, "all": T.All,
}

// axes returns "dim", which is null, an axis or a list.
func (c *call) axes() []int {
	if c.has("dim") && c.attrs["dim"][0] != '[' {
		return []int{c.int("dim")}
	}
	return c.ints("dim")
}

func (c *call) keep(y T) T { return y.Unsqueeze(when(c.is("keepdim"), c.axes())...) }

func (c *call) reduce(f func(T, ...int) T) T { return c.keep(f(c.x, c.axes()...)) }

func (c *call) corrected(unbiased, biased func(T, ...int) T) T {
	return c.reduce([]func(T, ...int) T{biased, unbiased}[c.int("correction")])
}

func (c *call) arg(f func(T, int) T) T {
	if !c.has("dim") {
		return f(c.x.Flatten(), 0)
	}
	return c.keep(f(c.x, c.int("dim")))
}

func (c *call) extreme(whole func(T, ...int) T, along func(T, int) (T, T)) list {
	if !c.has("dim") {
		return list{whole(c.x)}
	}
	values, indices := along(c.x, c.int("dim"))
	return list{c.keep(values), c.keep(indices)}
}

func (c *call) selected() T {
	both := builder.Broadcast(c.x, c.in["mask"])
	return both[0].Select(both[1])
}

func pair(values, indices T) list { return list{values, indices} }

var multiple = map[string]func(*call) list{
	"max":   func(c *call) list { return c.extreme(T.Amax, T.Max) },
	"min":   func(c *call) list { return c.extreme(T.Amin, T.Min) },
	"chunk": func(c *call) list { return c.x.Chunk(c.int("chunks"), c.int("dim")) },
	"split": func(c *call) list {
		const sizes = "split_size_or_sections"
		if c.attrs[sizes][0] == '[' {
			return c.x.SplitSizes(c.int("dim"), c.ints(sizes)...)
		}
		return c.x.Split(c.int(sizes), c.int("dim"))
	},
	"sort": func(c *call) list {
		if c.is("descending") {
			return pair(c.x.SortDescending(c.int("dim")))
		}
		return pair(c.x.Sort(c.int("dim")))
	},
	"topk": func(c *call) list {
		if c.is("largest") {
			return pair(c.x.TopK(c.int("k"), c.int("dim")))
		}
		return pair(c.x.BottomK(c.int("k"), c.int("dim")))
	},
}

var methods = map[string]func(*call) T{
	"leaky_relu": func(c *call) T { return c.x.LeakyReLU(c.float("negative_slope")) },
	"elu":        func(c *call) T { return c.x.ELU(c.float("alpha")) },
	"celu":       func(c *call) T { return c.x.CELU(c.float("alpha")) },
	"gelu": func(c *call) T {
		return map[string]func() T{"none": c.x.GELU, "tanh": c.x.GELUTanh}[c.text("approximate")]()
	},
	"softplus": func(c *call) T { return c.x.SoftplusWith(c.float("beta"), c.float("threshold")) },
	"hardtanh": func(c *call) T { return c.x.Hardtanh(c.float("min_val"), c.float("max_val")) },
	"prelu":    func(c *call) T { return c.x.PReLU(c.in["weight"]) },
	"glu":      func(c *call) T { return c.x.GLU(c.int("dim")) },

	"add": func(c *call) T { return c.x.Add(c.xs[1].Mul(c.float("alpha"))).Allow(diag.OuterBroadcast) },
	"sub": func(c *call) T { return c.x.Sub(c.xs[1].Mul(c.float("alpha"))).Allow(diag.OuterBroadcast) },
	"div": func(c *call) T {
		divide := map[string]func(T, builder.Operand) T{"": T.Div, "floor": T.FloorDiv, "trunc": T.TruncDiv}
		return divide[c.text("rounding_mode")](c.x, c.xs[1]).Allow(diag.OuterBroadcast)
	},
	"pow":  func(c *call) T { return c.x.Pow(c.operand("exponent")) },
	"lerp": func(c *call) T { return c.x.Lerp(c.in["end"], c.in["weight"]) },
	"clamp": func(c *call) T {
		switch {
		case len(c.xs) > 1 || c.has("min") && c.has("max"):
			return c.x.Clamp(c.operand("min"), c.operand("max"))
		case c.has("min"):
			return c.x.ClampMin(c.float("min"))
		}
		return c.x.ClampMax(c.float("max"))
	},
	"to": func(c *call) T {
		return c.x.To(typeNamed(c.text("dtype"), c.g.DType()))
	},

	"where":                func(c *call) T { return builder.Where(c.x, c.xs[1], c.xs[2]).Allow(diag.OuterBroadcast) },
	"masked_fill":          func(c *call) T { return c.x.MaskedFill(c.in["mask"], c.float("value")) },
	"masked_select":        (*call).selected,
	"masked_select_reduce": func(c *call) T { return reductions[c.text("reduce")](c.selected()) },

	"var":         func(c *call) T { return c.corrected(T.Var, T.BiasedVar) },
	"std":         func(c *call) T { return c.corrected(T.Std, T.BiasedStd) },
	"norm":        func(c *call) T { return c.keep(c.x.Norm(c.float("p"), c.axes()...)) },
	"argmax":      func(c *call) T { return c.arg(T.ArgMax) },
	"argmin":      func(c *call) T { return c.arg(T.ArgMin) },
	"cumsum":      func(c *call) T { return c.x.CumSum(c.int("dim")) },
	"cumprod":     func(c *call) T { return c.x.CumProd(c.int("dim")) },
	"softmax":     func(c *call) T { return c.x.Softmax(c.int("dim")) },
	"log_softmax": func(c *call) T { return c.x.LogSoftmax(c.int("dim")) },

	"reshape":           func(c *call) T { return c.x.Reshape(c.ints("shape")...) },
	"flatten":           func(c *call) T { return c.x.Flatten(c.int("start_dim"), c.int("end_dim")) },
	"squeeze":           func(c *call) T { return c.x.Squeeze(c.int("dim")) },
	"unsqueeze":         func(c *call) T { return c.x.Unsqueeze(c.int("dim")) },
	"permute":           func(c *call) T { return c.x.Permute(c.ints("dims")...) },
	"transpose":         func(c *call) T { return c.x.Transpose(c.int("dim0"), c.int("dim1")) },
	"expand":            func(c *call) T { return c.x.Expand(c.ints("size")...) },
	"repeat":            func(c *call) T { return c.x.Repeat(c.ints("repeats")...) },
	"repeat_interleave": func(c *call) T { return c.x.RepeatInterleave(c.int("repeats"), c.int("dim")) },
	"cat":               func(c *call) T { return builder.Cat(c.int("dim"), c.xs...) },
	"stack":             func(c *call) T { return builder.Stack(c.int("dim"), c.xs...) },
	"select":            func(c *call) T { return c.x.Index(c.int("dim"), c.int("index")) },
	"flip":              func(c *call) T { return c.x.Flip(c.ints("dims")...) },
	"tril":              func(c *call) T { return c.x.Tril(c.int("diagonal")) },
	"triu":              func(c *call) T { return c.x.Triu(c.int("diagonal")) },
	"triu_vector":       func(c *call) T { return c.x.TriuVector(c.int("offset")) },
	"diagonal":          func(c *call) T { return c.x.Diagonal(c.int("offset"), c.int("dim1"), c.int("dim2")) },
	"slice": func(c *call) T {
		y := c.x
		for axis, bounds := range attr[[][3]*int](c.attrs, "slices") {
			s := []int{0, math.MaxInt, 1}
			for i, bound := range bounds {
				if bound != nil {
					s[i] = *bound
				}
			}
			y = y.SliceStep(axis, s[0], s[1], s[2])
		}
		return y
	},
	"pad": func(c *call) T {
		if c.text("mode") == "constant" {
			return c.x.Pad(c.float("value"), c.ints("pad")...)
		}
		modes := map[string]func(...int) T{"reflect": c.x.PadReflect, "replicate": c.x.PadReplicate, "circular": c.x.PadCircular}
		return modes[c.text("mode")](c.ints("pad")...)
	},
	"roll": func(c *call) T {
		y := c.x
		for i, shift := range c.ints("shifts") {
			y = y.Roll(shift, c.ints("dims")[i])
		}
		return y
	},

	"gather":               func(c *call) T { return c.x.Gather(c.int("dim"), c.in["index"]) },
	"scatter":              func(c *call) T { return c.x.Scatter(c.int("dim"), c.in["index"], c.in["src"]) },
	"scatter_add":          func(c *call) T { return c.x.ScatterAdd(c.int("dim"), c.in["index"], c.in["src"]) },
	"index_select":         func(c *call) T { return c.x.IndexSelect(c.int("dim"), c.in["index"]) },
	"index_add":            func(c *call) T { return c.x.IndexAdd(c.int("dim"), c.in["index"], c.in["source"]) },
	"one_hot":              func(c *call) T { return c.x.OneHot(c.int("num_classes")) },
	"dynamic_slice":        func(c *call) T { return c.x.DynamicSlice(c.in["offsets"], c.ints("sizes")...) },
	"slice_assign":         func(c *call) T { return c.x.SliceAssign(c.in["src"], c.in["offsets"]) },
	"slice_assign_batched": func(c *call) T { return c.x.SliceAssign(c.in["src"], c.in["offsets"]) },

	"matmul": func(c *call) T { return c.x.MatMul(c.xs[1]) },
	"einsum": func(c *call) T { return builder.Einsum(c.text("equation"), c.xs...) },
}
