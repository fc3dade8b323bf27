// Package quant has the forms in which a layer's weight may be stored, and turns floats into them.
//
// A quantized matrix is several variables, its parts. The first holds the codes and has the
// matrix's own name. The others lie in the scope of that name, so that whatever chooses or
// renames variables by scope keeps them together. Whichever way round the floats were, the
// parts have a channel for each of the layer's outputs.
//
// In int8, each channel has a scale:
//
//	w        i8[outputs, inputs]
//	w.scale  f32[outputs]
//
//	matrix[n, k] = w[n, k] * scale[n]
//
// For products with quantized inputs the codes have only 7 bits, so that AVX2 can add two products in
// 16 bits. The scale is then called w.scale7, which keeps codes of 8 bits from loading into such a matrix.
//
// In int4, each group of 32 inputs of a channel has a scale and an offset. The channels lie side
// by side, in blocks of 32, so that a vector holds several. A product then needs neither
// a transpose nor a sum across lanes. Both sizes are rounded up to whole blocks and groups.
//
//	w         i32[blocks, groups, 4, 32]
//	w.scale   bf16[blocks, groups, 32]
//	w.offset  bf16[blocks, groups, 32]
//
//	matrix[32b+n, 32g+8i+j] = (w[b,g,i,n] >> 4j & 15) * scale[b,g,n] + offset[b,g,n]
//
// Package nn/functional has the expressions that compute with these. Checkpoints hold
// the parts as they are, so the layouts never change.
package quant

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gradc/gradc/internal/dtype"
)

// A Precision says how the weights of linear layers and embeddings are stored.
type Precision uint8

// The precisions, which package builder describes.
const (
	Float32 Precision = iota
	BFloat16
	Float16
	Int8
	Int8Dynamic
	Int4
)

var names = []string{Float32: "f32", BFloat16: "bf16", Float16: "f16", Int8: "int8", Int8Dynamic: "int8-dynamic", Int4: "int4"}

// IsValid reports whether p is one of the precisions.
func IsValid(p Precision) bool { return int(p) < len(names) }

func (p Precision) String() string {
	if !IsValid(p) {
		return fmt.Sprintf("Precision(%d)", uint8(p))
	}
	return names[p]
}

// MarshalText returns the precision's name.
func (p Precision) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a precision's name, so that it can be a flag. Case does not matter,
// and the floats may have their long names, such as "bfloat16".
func (p *Precision) UnmarshalText(text []byte) error {
	name := strings.Replace(strings.ToLower(strings.TrimSpace(string(text))), "float", "f", 1)
	i := slices.Index(names, name)
	if i < 0 {
		return fmt.Errorf("the precision %q is none of %s", text, strings.Join(names, ", "))
	}
	*p = Precision(i)
	return nil
}

// The sizes of int4's layout.
const (
	Block   = 32 // channels
	Group   = 32 // inputs
	Nibbles = 8  // in a word
)

// A Matrix describes the floats that a quantized variable stands for. The zero Matrix stands for none.
type Matrix struct {
	Bits            int // 8, 7 or 4
	Outputs, Inputs int
	Transposed      bool // whether the floats are [Inputs, Outputs]
}

// A Part is one of the variables that hold a [Matrix].
type Part struct {
	Suffix string // of the matrix's name
	DType  dtype.DType
	Shape  []int
}

// The places of the parts.
const (
	Codes = iota
	Scale
	Offset
)

// Shape returns the shape of m's floats.
func Shape(m Matrix) []int {
	if m.Transposed {
		return []int{m.Inputs, m.Outputs}
	}
	return []int{m.Outputs, m.Inputs}
}

// Parts returns the variables that hold m. They are declared in this order, one after another.
func Parts(m Matrix) []Part {
	if m.Bits > 4 {
		scale := ".scale"
		if m.Bits == 7 {
			scale = ".scale7"
		}
		return []Part{
			Codes: {"", dtype.I8, []int{m.Outputs, m.Inputs}},
			Scale: {scale, dtype.F32, []int{m.Outputs}},
		}
	}
	blocks, groups := ceilDiv(m.Outputs, Block), ceilDiv(m.Inputs, Group)
	return []Part{
		Codes:  {"", dtype.I32, []int{blocks, groups, Group / Nibbles, Block}},
		Scale:  {".scale", dtype.BF16, []int{blocks, groups, Block}},
		Offset: {".offset", dtype.BF16, []int{blocks, groups, Block}},
	}
}

// PrecisionOf returns the precision that has quantized some variables, whose types are given by
// name, or Float32 if none is quantized. A model in Int8Dynamic or Int4 may have tables in Int8 too.
func PrecisionOf(types map[string]dtype.DType) Precision {
	for _, form := range []struct {
		precision Precision
		bits      int
	}{{Int4, 4}, {Int8Dynamic, 7}, {Int8, 8}} {
		parts := Parts(Matrix{Bits: form.bits})
		for name := range types {
			lacks := func(p Part) bool {
				t, ok := types[name+p.Suffix]
				return !ok || t != p.DType
			}
			if !slices.ContainsFunc(parts, lacks) {
				return form.precision
			}
		}
	}
	return Float32
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
