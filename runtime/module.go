package runtime

import (
	"cmp"
	"fmt"
	"os"
	goruntime "runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/runtime/device"
	"github.com/gradc/gradc/runtime/executable"
	"github.com/gradc/gradc/runtime/host"
	"github.com/gradc/gradc/runtime/program"
)

// A Module is a model's variables and the functions that use them. Its methods
// are safe for concurrent use.
type Module struct {
	*model
	vars     []*variable
	bufferOf func(variable int) device.Buffer // made once, so that calls need not allocate it
	funcs    []*Func
	keys     keys
	peers    atomic.Pointer[host.Peers] // nil unless the module has joined a job
}

// A model is what a module shares with its forks.
type model struct {
	err       error // why a generated model did not start; it then has nothing else
	device    device.Device
	backend   string
	hardware  string
	threads   int
	profile   func(string, *program.Step, time.Duration) // or nil
	varNames  []string
	varIndex  map[string]int
	funcNames []string
	funcIndex map[string]int

	cache     cache
	executors executors

	interpreting atomic.Bool // set once a function at new sizes has been left to the interpreter
	compiling    mutex
	specialize   func(name string, sizes map[string]int) (executable.Func, error)
	digest       func(name string) string
}

// New makes a module of the program that load returns. Users get theirs from
// gradc.Compile, or from a generated package.
//
// It is for gradc's own packages, and may change in any release.
func New(load executable.Loader, opts ...Option) (*Module, error) {
	procs := goruntime.GOMAXPROCS(0)
	s := settings{threads: procs, backend: os.Getenv("GRADC_BACKEND")}
	for _, o := range opts {
		if o.checkpoint != nil {
			return nil, fmt.Errorf("%s is an option for Save, Load and From, not for a new module", o.name)
		}
		if o.module != nil {
			o.module(&s)
		}
	}
	if s.threads < 1 {
		return nil, fmt.Errorf("the option Threads(%d) leaves no thread to run on", s.threads)
	}
	s.threads = min(s.threads, max(procs, goruntime.NumCPU()))
	p, err := load(s.backend, s.threads, s.warnings)
	if err != nil {
		return nil, err
	}
	m := newModule(&model{
		device:     p.Device,
		hardware:   p.Hardware,
		threads:    s.threads,
		varIndex:   map[string]int{},
		funcIndex:  map[string]int{},
		compiling:  newMutex(),
		specialize: p.Specialize,
		digest:     p.Digest,
	})
	if s.profile != nil {
		m.profile = s.profile.record
	}
	if err := m.declareVariables(p.Variables); err != nil {
		return nil, err
	}
	if err := m.start(p, &s); err != nil {
		return nil, err
	}
	return m, nil
}

// start gives a new module its functions and its first values. Compiling keeps one
// processor busy, so the checkpoints are read meanwhile.
func (m *Module) start(p *executable.Program, s *settings) error {
	loaded := staging{}
	var loaders []*loader
	var loadErr error
	var loading sync.WaitGroup
	if len(s.origins) > 0 {
		loading.Go(func() { loaders, loadErr = s.readOrigins(m, s.origins, loaded) })
	}
	err := m.declareFuncs(p)
	loading.Wait()
	if err := cmp.Or(err, loadErr); err != nil {
		loaded.free()
		return err
	}
	if err := m.initializeVariables(s.seed, loaded); err != nil {
		return err
	}
	m.keys.start(s.seed, len(m.funcs))
	for _, l := range slices.Backward(loaders) {
		if keys := l.keys(); keys != nil {
			m.keys.restore(*keys)
			break
		}
	}
	return nil
}

func newModule(shared *model) *Module {
	m := &Module{model: shared}
	m.bufferOf = func(i int) device.Buffer { return m.vars[i].buffer }
	return m
}

func (m *Module) declareVariables(decls []program.Variable) error {
	room := memory.Limit
	for i, decl := range decls {
		if n := elements(decl.Shape); n < 0 || n > room/decl.DType.Size() {
			return fmt.Errorf("the variables are too large: with %s, %s, they pass the limit of %v",
				decl.Name, host.TypeString(decl.DType, decl.Shape), memory.Bytes(memory.Limit))
		}
		v := &variable{Variable: &decl}
		room -= v.bytes()
		m.vars = append(m.vars, v)
		m.varNames = append(m.varNames, decl.Name)
		m.varIndex[decl.Name] = i
	}
	return nil
}

func (m *Module) declareFuncs(p *executable.Program) error {
	if p.Finish != nil {
		if err := p.Finish(); err != nil {
			return err
		}
	}
	m.backend = p.Backend
	m.guardVariables(p.Funcs)
	for _, f := range p.Funcs {
		if err := m.declareFunc(f); err != nil {
			return fmt.Errorf("%s: %w", f.Name, err)
		}
	}
	return nil
}

// guardVariables gives one guard to the variables that the same functions assign.
func (m *Module) guardVariables(funcs []executable.Func) {
	writers := make([]string, len(m.vars))
	for i, f := range funcs {
		for _, v := range f.Writes {
			writers[v] += fmt.Sprint(i, " ")
		}
	}
	guardFor := map[string]*guard{}
	for i, v := range m.vars {
		if guardFor[writers[i]] == nil {
			guardFor[writers[i]] = newGuard()
		}
		v.guard = guardFor[writers[i]]
		v.borrowed = v.Init.Kind == program.Data && writers[i] == "" && memory.IsAligned(v.Init.Data)
	}
}

func (m *Module) declareFunc(compiled executable.Func) error {
	i, ok := m.funcIndex[compiled.Name]
	if !ok {
		i = len(m.funcs)
		slots := max(minSlots, goruntime.GOMAXPROCS(0))
		m.funcNames = append(m.funcNames, compiled.Name)
		m.funcIndex[compiled.Name] = i
		m.funcs = append(m.funcs, newFunc(&function{definition: define(i, compiled.Func, slots), module: m}))
	}
	fn := m.funcs[i].fn
	c, err := fn.load(compiled)
	if err != nil {
		return err
	}
	fn.permanent = append(fn.permanent, c)
	fn.add(c)
	return nil
}

// Backend names the code that the module runs: "avx512", "avx2", "neon", "go", a GPU's back end as it
// was chosen, or "interpreter". It becomes the last if the system begins to refuse executable
// memory, though the sizes that were compiled before keep their machine code.
func (m *Module) Backend() string {
	if m.interpreting.Load() {
		return "interpreter"
	}
	return m.backend
}

// Func returns the function with the given name. If there is none, every use of
// the result returns an error that says so.
func (m *Module) Func(name string) *Func {
	if i, ok := m.funcIndex[name]; ok {
		return m.funcs[i]
	}
	return &Func{err: cmp.Or(m.err, fmt.Errorf("no function is named %q; there are %s", name, list(m.funcNames)))}
}

// Fork returns a module that has its own copy of the variables in the given
// scopes, and shares the others, and all code, with m. Calls that assign only such
// copies run in parallel with those of m and of other forks.
//
// A fork draws its own random numbers, which depend on m's seed, on its rank, and on
// how many forks m has made before. They stay its own after [Module.Load].
func (m *Module) Fork(private ...string) (*Module, error) {
	if err := cmp.Or(m.err, checkScopes(private, m.varNames)); err != nil {
		return nil, fmt.Errorf("fork: %w", err)
	}
	var copied []int
	for i, name := range m.varNames {
		if inAny(name, private) {
			copied = append(copied, i)
		}
	}
	copies, err := m.duplicate(copied)
	if err != nil {
		return nil, fmt.Errorf("fork: no room for its variables: %w", err)
	}
	fork := newModule(m.model)
	guardFor := map[*guard]*guard{}
	for i, v := range m.vars {
		if own, ok := copies[i]; ok {
			if guardFor[v.guard] == nil {
				guardFor[v.guard] = newGuard()
			}
			own.guard = guardFor[v.guard]
			v = own
		}
		fork.vars = append(fork.vars, v)
	}
	for _, f := range m.funcs {
		fork.funcs = append(fork.funcs, newFunc(f.fn.fork(fork)))
	}
	fork.keys.startFork(&m.keys)
	return fork, nil
}
