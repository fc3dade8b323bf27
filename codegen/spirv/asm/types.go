package asm

// A Type is that of a scalar, a vector or a cooperative matrix. Integers have no sign: the ops do.
type Type struct {
	kind  kind
	Bits  int // of a scalar
	count int // of a vector's scalars

	rows, columns int // of a matrix
	use           Use
}

type kind uint8

const (
	boolean kind = iota + 1
	integer
	float
	bfloat
)

// The scalar types. I8 and I16 can only be loaded, stored and converted, and F16
// and BF16 only be the elements of a matrix.
var (
	Bool = Type{kind: boolean}
	I8   = Int(8)
	I16  = Int(16)
	I32  = Int(32)
	I64  = Int(64)
	BF16 = Type{kind: bfloat, Bits: 16}
	F16  = Type{kind: float, Bits: 16}
	F32  = Type{kind: float, Bits: 32}
	F64  = Type{kind: float, Bits: 64}
)

// Int returns the integer type of so many bits.
func Int(bits int) Type { return Type{kind: integer, Bits: bits} }

// IsFloat reports whether t is made of floats.
func (t Type) IsFloat() bool { return t.kind == float || t.kind == bfloat }

// Times returns the type of a vector of n scalars, or t if n is 1.
func (t Type) Times(n int) Type {
	if n > 1 {
		t.count = n
	}
	return t
}

// A Use is the part that a matrix plays in A·B + C.
type Use uint32

// The uses.
const (
	UseA Use = iota
	UseB
	UseC
)

// Matrix returns the type of a matrix of t that is spread over the threads of a subgroup.
func (t Type) Matrix(rows, columns int, use Use) Type {
	return Type{kind: t.kind, Bits: t.Bits, rows: rows, columns: columns, use: use}
}

func (t Type) scalar() Type { return Type{kind: t.kind, Bits: t.Bits} }

func (m *Module) typeID(t Type) uint32 {
	id, ok := m.types[t]
	if !ok {
		id = m.declareType(t)
		m.types[t] = id
	}
	return id
}

func (m *Module) declareType(t Type) uint32 {
	if m.isEmulated(t) {
		return m.typeID(I64)
	}
	if c, ok := typeCapabilities[t]; ok {
		m.need(c)
	}
	switch {
	case t.rows > 0:
		m.need(canCooperate)
		if t.kind == bfloat {
			m.need(canCooperateInBF16)
		}
		return m.declare(opTypeMatrix, 0,
			m.typeID(t.scalar()), m.word(scopeSubgroup), m.word(t.rows), m.word(t.columns), m.word(int(t.use)))
	case t.count > 0:
		return m.declare(opTypeVector, 0, m.typeID(t.scalar()), uint32(t.count))
	case t.kind == boolean:
		return m.declare(opTypeBool, 0)
	case t.kind == integer:
		return m.declare(opTypeInt, 0, uint32(t.Bits), 0)
	case t.kind == bfloat:
		return m.declare(opTypeFloat, 0, uint32(t.Bits), encodingBF16)
	}
	return m.declare(opTypeFloat, 0, uint32(t.Bits))
}
