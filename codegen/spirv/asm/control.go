package asm

// A function is code in three parts, each of which grows on its own.
type function struct {
	variables section // which SPIR-V wants first
	entry     section // what runs before all else
	body      section
}

// define adds the current function to the module.
func (m *Module) define(id, resultType uint32, params []Value) {
	signature := []uint32{resultType}
	for _, p := range params {
		signature = append(signature, m.typeID(p.Type))
	}
	s := &m.functions
	s.add(opFunction, resultType, id, 0, m.declare(opTypeFunction, 0, signature...))
	for _, p := range params {
		s.add(opFunctionParameter, m.typeID(p.Type), p.id)
	}
	s.add(opLabel, m.newID())
	*s = append(*s, m.variables...)
	*s = append(*s, m.entry...)
	*s = append(*s, m.body...)
	s.add(opFunctionEnd)
}

// AtEntry puts code without branches at the start of the function, so that all of that can use its values.
func (m *Module) AtEntry(write func()) {
	body := m.body
	m.body = m.entry
	write()
	m.entry = m.body
	m.body = body
}

// If runs body if cond is true.
func (m *Module) If(cond Value, body func()) {
	then, after := m.newID(), m.newID()
	m.body.add(opSelectionMerge, after, 0)
	m.body.add(opBranchConditional, cond.id, then, after)
	m.body.add(opLabel, then)
	body()
	m.fallInto(after)
}

// fallInto ends a block, and starts the next.
func (m *Module) fallInto(label uint32) {
	m.body.add(opBranch, label)
	m.body.add(opLabel, label)
}

// A Hint tells the driver whether to unroll a loop.
type Hint uint32

// The hints.
const (
	MayUnroll Hint = iota
	Unroll
	DoNotUnroll
)

// While runs body for as long as cond gives true.
func (m *Module) While(hint Hint, cond func() Value, body func()) {
	header, test, inside, again, after := m.newID(), m.newID(), m.newID(), m.newID(), m.newID()
	m.fallInto(header)
	m.body.add(opLoopMerge, after, again, uint32(hint))
	m.fallInto(test)
	goOn := cond()
	m.body.add(opBranchConditional, goOn.id, inside, after)
	m.body.add(opLabel, inside)
	body()
	m.fallInto(again)
	m.body.add(opBranch, header)
	m.body.add(opLabel, after)
}

// For runs body for each integer from first up to end, which have no sign.
func (m *Module) For(hint Hint, first, end Value, body func(i Value)) {
	counter := m.Var(first)
	m.While(hint, func() Value { return m.Do(ULessThan, m.Load(counter), end) }, func() {
		i := m.Load(counter)
		body(i)
		m.Store(counter, m.Do(IAdd, i, m.Const(i.Type, 1)))
	})
}

// Barrier waits for all threads of the workgroup, every one of which must reach it.
// What they did to shared memory before it, they all see after it.
func (m *Module) Barrier() { m.barrier(scopeWorkgroup, semanticsShared) }

// DeviceBarrier is [Module.Barrier] for the device's memory too.
func (m *Module) DeviceBarrier() { m.barrier(scopeWorkgroup, semanticsShared|semanticsDevice) }

// SubgroupBarrier is [Module.Barrier] among the threads of a subgroup.
func (m *Module) SubgroupBarrier() { m.barrier(scopeSubgroup, semanticsShared) }

func (m *Module) barrier(scope, memory int) {
	m.body.add(opControlBarrier, m.word(scope), m.word(scope), m.word(semanticsAcquireRelease|memory))
}
