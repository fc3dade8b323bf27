// Package asm assembles compute shaders in SPIR-V 1.5, for Vulkan.
//
// A module is a list of words in sections of a fixed order: capabilities, decorations, types
// and constants, and then code. A [Module] keeps each section apart, and declares a type, a
// constant or a capability when code first needs it. Control flow is structured, as SPIR-V
// demands, so Go's closures give its nesting:
//
//	m.If(m.Do(asm.ULessThan, i, n), func() {
//		m.Store(p, m.Do(asm.FAdd, m.Load(p), one))
//	})
//
// Values that change are variables, which every driver puts in registers.
//
// This package is gradc's own, and may change in any release.
package asm

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// A Value is the result of an instruction, or a constant. The zero Value is none.
type Value struct {
	id   uint32
	Type Type
}

// A section is a list of instructions.
type section []uint32

func (s *section) add(op Op, operands ...uint32) {
	*s = append(*s, uint32(1+len(operands))<<16|uint32(op))
	*s = append(*s, operands...)
}

// text returns a string as operands: its bytes, and one to four zeros.
func text(s string) []uint32 {
	words := make([]uint32, len(s)/4+1)
	for i, c := range []byte(s) {
		words[i/4] |= uint32(c) << (i % 4 * 8)
	}
	return words
}

// A Module is a shader that is being written.
type Module struct {
	lastID       uint32
	main, glsl   uint32
	memoryModel  uint32
	capabilities []capability
	emulatesF64  bool

	modes, decorations, declarations, functions section

	globals  []uint32          // the variables outside functions, which the entry point lists
	declared map[string]uint32 // types and constants, by their words
	types    map[Type]uint32
	inputs   map[Builtin]Pointer
	defined  map[string]Value // functions by name, each with its result's type
	push     uint32

	*function // the one that is being written
}

// New starts a shader whose workgroups have so many threads. One that uses
// cooperative matrices must say so, since they need another memory model.
func New(threads int, cooperative bool) *Module {
	m := &Module{
		memoryModel:  modelGLSL450,
		capabilities: []capability{canShade, canAddress},
		declared:     map[string]uint32{},
		types:        map[Type]uint32{},
		inputs:       map[Builtin]Pointer{},
		defined:      map[string]Value{},
		function:     &function{},
	}
	m.main = m.newID()
	m.glsl = m.newID()
	m.modes.add(opExecutionMode, m.main, modeLocalSize, uint32(threads), 1, 1)
	if cooperative {
		m.memoryModel = modelVulkan
		m.need(canVulkanMemoryModel)
	}
	return m
}

func (m *Module) newID() uint32 {
	m.lastID++
	return m.lastID
}

func (m *Module) need(c capability) {
	if !slices.Contains(m.capabilities, c) {
		m.capabilities = append(m.capabilities, c)
	}
}

// Control asks for a behaviour of the floats that have so many bits.
func (m *Module) Control(c FloatControl, bits int) {
	m.need(controlCapabilities[c])
	m.modes.add(opExecutionMode, m.main, uint32(c), uint32(bits))
}

// Finish ends the entry point, and returns the module's words.
func (m *Module) Finish() []uint32 {
	m.body.add(opReturn)
	m.define(m.main, m.declare(opTypeVoid, 0), nil)

	const magic, version = 0x07230203, 0x00010500
	s := section{magic, version, 0, m.lastID + 1, 0}
	for _, c := range m.capabilities {
		s.add(opCapability, uint32(c))
	}
	for _, c := range m.capabilities {
		if name, ok := extensions[c]; ok {
			s.add(opExtension, text(name)...)
		}
	}
	s.add(opExtInstImport, append([]uint32{m.glsl}, text("GLSL.std.450")...)...)
	s.add(opMemoryModel, addressingPhysical, m.memoryModel)
	s.add(opEntryPoint, slices.Concat([]uint32{executionCompute, m.main}, text("main"), m.globals)...)
	return slices.Concat(s, m.modes, m.decorations, m.declarations, m.functions)
}

// declare returns the id of a constant of the type typeID, or of a type if that is 0.
func (m *Module) declare(op Op, typeID uint32, operands ...uint32) uint32 {
	key := make([]byte, 0, 32)
	key = binary.LittleEndian.AppendUint32(key, uint32(op))
	key = binary.LittleEndian.AppendUint32(key, typeID)
	for _, word := range operands {
		key = binary.LittleEndian.AppendUint32(key, word)
	}
	if id, ok := m.declared[string(key)]; ok {
		return id
	}
	id := m.newID()
	m.declared[string(key)] = id
	head := []uint32{typeID, id}
	if typeID == 0 {
		head = head[1:]
	}
	m.declarations.add(op, append(head, operands...)...)
	return id
}

// Const returns the scalar of the type t that has the low bits given. A Bool's are 0 or 1.
func (m *Module) Const(t Type, bits uint64) Value {
	switch {
	case t == Bool && bits == 0:
		return Value{m.declare(opConstantFalse, m.typeID(t)), t}
	case t == Bool:
		return Value{m.declare(opConstantTrue, m.typeID(t)), t}
	case t.Bits == 64:
		return Value{m.declare(opConstant, m.typeID(t), uint32(bits), uint32(bits>>32)), t}
	}
	return Value{m.declare(opConstant, m.typeID(t), uint32(bits)), t}
}

// Splat returns the vector or the matrix that has a constant in every place.
func (m *Module) Splat(t Type, constant Value) Value {
	return Value{m.declare(opConstantComposite, m.typeID(t), slices.Repeat([]uint32{constant.id}, max(t.count, 1))...), t}
}

// word returns the id of an I32 constant.
func (m *Module) word(n int) uint32 { return m.Const(I32, uint64(n)).id }

// result writes an instruction that has a result, and returns its id.
func (m *Module) result(op Op, typeID uint32, operands ...uint32) uint32 {
	id := m.newID()
	m.body = append(m.body, uint32(3+len(operands))<<16|uint32(op), typeID, id)
	m.body = append(m.body, operands...)
	return id
}

func idsOf(values []Value) []uint32 {
	ids := make([]uint32, len(values))
	for i, v := range values {
		ids[i] = v.id
	}
	return ids
}

// Do applies an op. The result is a Bool if it is a test, and otherwise like its last operand.
func (m *Module) Do(op Op, args ...Value) Value {
	if op.isTest() {
		return m.To(op, Bool, args...)
	}
	return m.To(op, args[len(args)-1].Type, args...)
}

// To applies an op whose result has the type t. A driver may neither fuse nor
// reorder arithmetic on floats, which would undo compensated sums.
func (m *Module) To(op Op, t Type, args ...Value) Value {
	if !op.moves() && (m.isEmulated(t) || m.isEmulated(args[0].Type)) {
		return m.emulate(op, t, args)
	}
	var id uint32
	if op >= glsl {
		id = m.result(opExtInst, m.typeID(t), append([]uint32{m.glsl, uint32(op - glsl)}, idsOf(args)...)...)
	} else {
		id = m.result(op, m.typeID(t), idsOf(args)...)
	}
	if op.rounds() {
		m.decorations.add(opDecorate, id, decorationNoContraction)
	}
	return Value{id, t}
}

// Cast returns the value of the type t that has the bits of x.
func (m *Module) Cast(t Type, x Value) Value {
	if m.typeID(x.Type) == m.typeID(t) {
		return Value{x.id, t}
	}
	return m.To(opBitcast, t, x)
}

// Vector returns a vector of two to four scalars, or else the one scalar.
func (m *Module) Vector(scalars ...Value) Value {
	if len(scalars) == 1 {
		return scalars[0]
	}
	return m.To(opCompositeConstruct, scalars[0].Type.Times(len(scalars)), scalars...)
}

// Scalars is the inverse of [Module.Vector].
func (m *Module) Scalars(v Value) []Value {
	if v.Type.count == 0 {
		return []Value{v}
	}
	t := v.Type.scalar()
	scalars := make([]Value, v.Type.count)
	for i := range scalars {
		scalars[i] = Value{m.result(opCompositeExtract, m.typeID(t), v.id, uint32(i)), t}
	}
	return scalars
}

// Shuffle returns the x of the thread whose place in the subgroup is this one's xor mask.
func (m *Module) Shuffle(x Value, mask int) Value {
	if x.Type == I64 || m.isEmulated(x.Type) { // which would need another feature of the device
		halves := m.Scalars(m.Cast(I32.Times(2), x))
		return m.Cast(x.Type, m.Vector(m.Shuffle(halves[0], mask), m.Shuffle(halves[1], mask)))
	}
	m.need(canShuffle)
	return Value{m.result(opShuffleXor, m.typeID(x.Type), m.word(scopeSubgroup), x.id, m.word(mask)), x.Type}
}

// Call calls the function of that name, which body defines at the first call with such arguments.
func (m *Module) Call(name string, body func(params []Value) Value, args ...Value) Value {
	for _, arg := range args {
		name = fmt.Sprint(name, " ", m.typeID(arg.Type))
	}
	f, ok := m.defined[name]
	if !ok {
		caller := m.function
		m.function = &function{}
		params := make([]Value, len(args))
		for i, arg := range args {
			params[i] = Value{m.newID(), arg.Type}
		}
		result := body(params)
		m.body.add(opReturnValue, result.id)
		f = Value{m.newID(), result.Type}
		m.define(f.id, m.typeID(f.Type), params)
		m.defined[name] = f
		m.function = caller
	}
	return m.To(opFunctionCall, f.Type, append([]Value{f}, args...)...)
}
