package asm

// A Pointer is the place of a value.
type Pointer struct {
	id      uint32
	to      Type
	storage storage
	align   int // in the device's memory
}

// An Array is values that can be chosen at run time.
type Array struct {
	id      uint32
	of      Type
	storage storage
}

func (m *Module) pointerType(s storage, to uint32) uint32 {
	return m.declare(opTypePointer, 0, uint32(s), to)
}

func (m *Module) variable(s storage, typeID uint32) uint32 {
	pointerType := m.pointerType(s, typeID)
	id := m.newID()
	if s == inFunction {
		m.variables.add(opVariable, pointerType, id, uint32(s))
	} else {
		m.declarations.add(opVariable, pointerType, id, uint32(s))
		m.globals = append(m.globals, id)
	}
	return id
}

// Var returns a variable of the thread, and stores x in it.
func (m *Module) Var(x Value) Pointer {
	p := Pointer{id: m.variable(inFunction, m.typeID(x.Type)), to: x.Type, storage: inFunction}
	m.Store(p, x)
	return p
}

// Local returns an array of the thread. Its contents are arbitrary.
func (m *Module) Local(t Type, n int) Array { return m.array(inFunction, t, n) }

// Shared returns an array of the workgroup. Its contents are arbitrary.
func (m *Module) Shared(t Type, n int) Array { return m.array(inWorkgroup, t, n) }

func (m *Module) array(s storage, t Type, n int) Array {
	return Array{m.variable(s, m.declare(opTypeArray, 0, m.typeID(t), m.word(n))), t, s}
}

// At returns the place of element i, which must be within a.
func (m *Module) At(a Array, i Value) Pointer {
	id := m.result(opAccessChain, m.pointerType(a.storage, m.typeID(a.of)), a.id, i.id)
	return Pointer{id: id, to: a.of, storage: a.storage}
}

// Global returns the place of a t in the device's memory. align is a power of two that
// divides the address, and is no less than the size of t's scalars.
func (m *Module) Global(t Type, address Value, align int) Pointer {
	return Pointer{m.result(opConvertUToPtr, m.pointerType(inDevice, m.typeID(t)), address.id), t, inDevice, align}
}

// Load reads what p points at.
func (m *Module) Load(p Pointer) Value {
	operands := append([]uint32{p.id}, m.access(p, accessMakeVisible)...)
	return Value{m.result(opLoad, m.typeID(p.to), operands...), p.to}
}

// Store writes x at p.
func (m *Module) Store(p Pointer, x Value) {
	m.body.add(opStore, append([]uint32{p.id, x.id}, m.access(p, accessMakeAvailable)...)...)
}

// access returns the operands that say how memory is reached. In the Vulkan memory
// model a barrier orders only those accesses that are marked as not private.
func (m *Module) access(p Pointer, sharing uint32) []uint32 {
	switch {
	case p.storage == inDevice:
		return []uint32{accessAligned, uint32(p.align)}
	case p.storage == inWorkgroup && m.memoryModel == modelVulkan:
		return []uint32{sharing | accessNonPrivate, m.word(scopeWorkgroup)}
	}
	return nil
}

// AtomicMin lowers the I32 at p to x, if it is greater. It orders no other access.
func (m *Module) AtomicMin(p Pointer, x Value) {
	scope := scopeDevice
	if m.memoryModel == modelVulkan {
		scope = scopeQueueFamily // there the device's scope is another feature
	}
	m.result(opAtomicUMin, m.typeID(I32), p.id, m.word(scope), m.word(0), x.id)
}

// LoadMatrix reads a matrix from shared memory. Its rows, or its columns, start
// stride elements of p's array apart. All threads of the subgroup must do the same.
func (m *Module) LoadMatrix(t Type, p Pointer, stride int, byColumns bool) Value {
	layout := layoutRows
	if byColumns {
		layout = layoutColumns
	}
	operands := append([]uint32{p.id, m.word(layout), m.word(stride)}, m.access(p, accessMakeVisible)...)
	return Value{m.result(opLoadMatrix, m.typeID(t), operands...), t}
}

// StoreMatrix is the inverse of [Module.LoadMatrix], by rows.
func (m *Module) StoreMatrix(p Pointer, x Value, stride int) {
	operands := []uint32{p.id, x.id, m.word(layoutRows), m.word(stride)}
	m.body.add(opStoreMatrix, append(operands, m.access(p, accessMakeAvailable)...)...)
}

// pushWords is how many I64s the push constants have: all that every device allows.
const pushWords = 16

// Pushed returns one of the I64s of the push constants.
func (m *Module) Pushed(i int) Value {
	if m.push == 0 {
		members := make([]uint32, pushWords)
		for i := range members {
			members[i] = m.typeID(I64)
		}
		block := m.declare(opTypeStruct, 0, members...)
		m.decorations.add(opDecorate, block, decorationBlock)
		for i := range uint32(pushWords) {
			m.decorations.add(opMemberDecorate, block, i, decorationOffset, 8*i)
		}
		m.push = m.variable(inPushConstants, block)
	}
	return m.Load(m.At(Array{m.push, I64, inPushConstants}, m.Const(I32, uint64(i))))
}

// A Builtin tells a thread where it is.
type Builtin uint32

// The builtins. Workgroup is three I32s, and the others are one.
const (
	Workgroup        Builtin = 26
	ThreadInGroup    Builtin = 29
	Subgroup         Builtin = 40
	ThreadInSubgroup Builtin = 41
)

// Input returns a builtin's value.
func (m *Module) Input(b Builtin) Value {
	if _, ok := m.inputs[b]; !ok {
		t := I32
		switch b {
		case Workgroup:
			t = I32.Times(3)
		case Subgroup, ThreadInSubgroup:
			m.need(canSubgroups)
		}
		m.inputs[b] = Pointer{id: m.variable(inInput, m.typeID(t)), to: t, storage: inInput}
		m.decorations.add(opDecorate, m.inputs[b].id, decorationBuiltin, uint32(b))
	}
	return m.Load(m.inputs[b])
}
