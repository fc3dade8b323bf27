package ir

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gradc/gradc/internal/quant"

	"github.com/gradc/gradc/internal/limits"
)

// Verify returns the first reason why m is not well formed, or nil. The passes
// accept any module that it accepts.
func Verify(m *Module) error {
	variables := map[string]*Variable{}
	for _, v := range m.Variables {
		if v == nil {
			return errors.New("a variable is missing")
		}
		if err := declare(variables, v); err != nil {
			return err
		}
	}
	if err := verifyParts(m.Variables); err != nil {
		return err
	}
	for _, o := range m.Optimizers {
		if err := requireDeclared(variables, o.Params); err != nil {
			return fmt.Errorf("optimizer %q: %w", o.Scope, err)
		}
	}
	funcs := map[string]bool{}
	for _, f := range m.Funcs {
		if f == nil {
			return errors.New("a function is missing")
		}
		if funcs[f.Name] {
			return fmt.Errorf("two functions are named %q", f.Name)
		}
		funcs[f.Name] = true
		if err := verifyFunc(f, variables); err != nil {
			return fmt.Errorf("function %q: %w", f.Name, err)
		}
	}
	return nil
}

// declare verifies v, and adds it to variables.
func declare(variables map[string]*Variable, v *Variable) error {
	if variables[v.Name] != nil {
		return fmt.Errorf("two variables are named %q", v.Name)
	}
	variables[v.Name] = v
	err := v.Type.Validate()
	drawn := v.Type // what the initializer makes
	if v.Quantized != (Quantized{}) && v.Init.Kind != InitData {
		drawn = Type{DType: F32, Shape: quant.Shape(v.Quantized)}
	}
	switch init := v.Init; {
	case err != nil:
	case v.Type.Bound != nil:
		err = errors.New("its size must be fixed")
	case v.Kind > OptimizerState || init.Kind > InitOrthogonal:
		err = errors.New("its kind or its initializer is unknown")
	case slices.ContainsFunc(init.ZeroRows, func(row int) bool { return drawn.Rank() == 0 || row < 0 || row >= drawn.Shape[0] }):
		err = fmt.Errorf("%v are not rows of %v", init.ZeroRows, drawn)
	case init.Kind == InitOrthogonal && v.Type.Rank() < 2:
		err = fmt.Errorf("only two or more axes can be orthogonal, not %v", v.Type)
	case init.Kind == InitData:
		err = verifyData(v.Type, init.Data)
	case init.Kind != InitFill && !drawn.DType.IsFloat():
		err = fmt.Errorf("only floats can start at random, not %v", v.Type)
	case init.Kind != InitFill && math.IsNaN(init.A+init.B):
		err = errors.New("its distribution is undefined")
	}
	if err != nil {
		return fmt.Errorf("variable %q: %w", v.Name, err)
	}
	return nil
}

// verifyParts checks that each quantized variable is followed by its other parts.
func verifyParts(variables []*Variable) error {
	for i, v := range variables {
		q := v.Quantized
		if q == (Quantized{}) {
			continue
		}
		if !slices.Contains([]int{4, 7, 8}, q.Bits) || min(q.Outputs, q.Inputs) < 1 {
			return fmt.Errorf("variable %q: a quantized matrix has 4, 7 or 8 bits, and is not empty", v.Name)
		}
		for j, part := range quant.Parts(q) {
			name, t := v.Name+part.Suffix, Type{DType: part.DType, Shape: part.Shape}
			if i+j >= len(variables) || variables[i+j].Name != name || !variables[i+j].Type.Equal(t) {
				return fmt.Errorf("variable %q: its part %q must come in order, as %v", v.Name, name, t)
			}
		}
	}
	return nil
}

func requireDeclared(variables map[string]*Variable, list []*Variable) error {
	if slices.ContainsFunc(list, func(v *Variable) bool { return v == nil || variables[v.Name] != v }) {
		return errors.New("it names a variable that is not the module's")
	}
	return nil
}

func verifyData(t Type, data []byte) error {
	if len(data) != t.Bytes() {
		return fmt.Errorf("%v takes %d bytes, not %d", t, t.Bytes(), len(data))
	}
	if t.DType == Bool && slices.ContainsFunc(data, func(b byte) bool { return b > 1 }) {
		return errors.New("a bool is neither 0 nor 1")
	}
	return nil
}

func verifyFunc(f *Func, variables map[string]*Variable) error {
	if err := (owners{}).region(f.Body, 0); err != nil {
		return err
	}
	if err := first(
		requireDeclared(variables, f.Frozen),
		verifyPorts(f.Params, f.Body.Params, variables, RoleKey),
		verifyPorts(f.Results, f.Body.Results, variables, RoleLength),
	); err != nil {
		return err
	}
	return verifyAxes(f)
}

// verifyPorts checks a function's parameters or its results. Either has one
// role of its own.
func verifyPorts(ports []Port, values []*Value, variables map[string]*Variable, own Role) error {
	if len(ports) != len(values) {
		return fmt.Errorf("there are %d ports for %d values", len(ports), len(values))
	}
	type identity struct {
		Role
		name string
	}
	seen := map[identity]bool{}
	for i, p := range ports {
		id, want := identity{p.Role, p.Name}, values[i].Type
		switch {
		case p.Role == RoleArgument:
		case p.Role == RoleVariable:
			if p.Var == nil || variables[p.Name] != p.Var {
				return fmt.Errorf("%q is not a variable of the module", p.Name)
			}
			want = p.Var.Type
		case p.Role != own:
			return fmt.Errorf("%q has a role that it cannot have here", p.Name)
		case p.Role == RoleKey:
			id.name = "" // so that a second key is a duplicate, whatever its name
			want = Type{DType: I64, Shape: []int{2}}
		default:
			want = Type{DType: I32}
		}
		if !values[i].Equal(want) {
			return fmt.Errorf("%q must be %v, not %v", p.Name, want, values[i].Type)
		}
		if seen[id] {
			return fmt.Errorf("%q is listed twice", p.Name)
		}
		seen[id] = true
	}
	return nil
}

// verifyAxes checks the axes whose sizes a call chooses or reports.
func verifyAxes(f *Func) error {
	sizes := map[string]int{}
	for i, p := range f.Params {
		t := f.Body.Params[i].Type
		if len(p.Names) > 0 && (p.Role != RoleArgument || len(p.Names) != t.Rank()) {
			return fmt.Errorf("%q, %v, cannot have the axes %q", p.Name, t, p.Names)
		}
		for k, axis := range p.Varying {
			if p.Role != RoleArgument || requireAxes(t, axis.Index) != nil || axis.Max < 0 {
				return fmt.Errorf("axis %d of %q, %v, cannot vary", axis.Index, p.Name, t)
			}
			if axis.Name == "" || slices.ContainsFunc(p.Varying[:k], func(a Axis) bool { return a.Index == axis.Index }) {
				return fmt.Errorf("axis %d of %q must vary under one name", axis.Index, p.Name)
			}
			if size, ok := sizes[axis.Name]; ok && size != t.Shape[axis.Index] {
				return fmt.Errorf("the axes named %q have the sizes %d and %d", axis.Name, size, t.Shape[axis.Index])
			}
			sizes[axis.Name] = t.Shape[axis.Index]
		}
	}
	for _, p := range f.Results {
		if p.Role != RoleLength {
			continue
		}
		i := slices.IndexFunc(f.Results, func(out Port) bool { return out.Role == RoleArgument && out.Name == p.Name })
		if i < 0 || requireAxes(f.Body.Results[i].Type, p.Axis) != nil {
			return fmt.Errorf("a length is given for axis %d of the output %q, which does not exist", p.Axis, p.Name)
		}
		if isBounded(f.Body.Results[i]) {
			return fmt.Errorf("the output %q is a selection, which has a length of its own", p.Name)
		}
	}
	return nil
}

// owners holds the region of each value that has been defined so far.
type owners map[*Value]*Region

func (o owners) region(r *Region, depth int) error {
	if r == nil {
		return errors.New("a region is missing")
	}
	if depth > limits.Depth {
		return fmt.Errorf("regions nest more than %d deep", limits.Depth)
	}
	if err := o.define(r, nil, r.Params); err != nil {
		return fmt.Errorf("parameters: %w", err)
	}
	if slices.ContainsFunc(r.Params, isBounded) {
		return errors.New("a parameter cannot be a selection")
	}
	for i, n := range r.Nodes {
		if n == nil {
			return fmt.Errorf("node %d is missing", i)
		}
		if err := o.node(r, n, depth); err != nil {
			return fmt.Errorf("node %d, %s: %w", i, n.Op, err)
		}
	}
	if err := first(o.use(r, r.Results), verifyHostUse(nil, r.Results)); err != nil {
		return fmt.Errorf("results: %w", err)
	}
	return nil
}

func (o owners) node(r *Region, n *Node, depth int) error {
	if err := o.use(r, n.Args); err != nil {
		return err
	}
	for _, inner := range n.Regions {
		if err := o.region(inner, depth+1); err != nil {
			return err
		}
	}
	if err := o.define(r, n, n.Results); err != nil {
		return err
	}
	return verifyNode(n)
}

func (o owners) use(r *Region, values []*Value) error {
	for i, v := range values {
		if o[v] != r {
			return fmt.Errorf("value %d is not defined earlier in its region", i)
		}
	}
	return nil
}

// define enters the results of def, or r's parameters if def is nil.
func (o owners) define(r *Region, def *Node, values []*Value) error {
	for i, v := range values {
		if v == nil || o[v] != nil || v.Def != def || def != nil && v.Index != i {
			return fmt.Errorf("value %d is missing, or is defined elsewhere", i)
		}
		if v.Bound != nil && o[v.Bound.Len] != r {
			return fmt.Errorf("the length of %v is not defined earlier in its region", v.Type)
		}
		if err := verifyType(v.Type); err != nil {
			return err
		}
		o[v] = r
	}
	return nil
}

func verifyType(t Type) error {
	if err := t.Validate(); err != nil || t.Bound == nil {
		return err
	}
	if !t.Bound.Len.Equal(Type{DType: I32}) {
		return fmt.Errorf("the length of %v must be i32[], not %v", t, t.Bound.Len.Type)
	}
	return requireAxes(t, t.Bound.Axis)
}

// verifyNode checks n against its op, given that its values and regions are sound.
func verifyNode(n *Node) error {
	want, err := Infer(n)
	if err != nil {
		return err
	}
	if _, holdsRegions := control[n.Op]; len(n.Regions) > 0 && !holdsRegions {
		return errors.New("takes no region")
	}
	if n.Attrs.Carries != 0 && n.Op != Scan && n.Op != While {
		return errors.New("has no carries")
	}
	var got []Type
	for _, v := range n.Results {
		got = append(got, v.Type)
	}
	if !slices.EqualFunc(got, want, func(t, u Type) bool { return t.Equal(u) && boundOf(t) == boundOf(u) }) {
		return fmt.Errorf("gives %v, not %v", want, got)
	}
	for _, r := range n.Regions {
		if slices.ContainsFunc(r.Results, isBounded) {
			return errors.New("a region cannot return a selection")
		}
		if n.Op.IsAttention() {
			if err := verifyFormula(r); err != nil {
				return err
			}
		}
	}
	if n.Op == Const {
		return verifyData(want[0], n.Attrs.Data.Data)
	}
	return verifyHostUse(n, n.Args)
}

func isBounded(v *Value) bool { return v.Bound != nil }

func boundOf(t Type) Bound {
	if t.Bound == nil {
		return Bound{}
	}
	return *t.Bound
}

// verifyHostUse checks that the copies which a host call works on go to its
// wait, and nowhere else. The user is nil for a region's results.
func verifyHostUse(user *Node, args []*Value) error {
	waits := user != nil && user.Op == HostWait
	for i, v := range args {
		isCopy := v.Op() == HostStart && v.Index > 0
		if waits && i > 0 {
			if !isCopy || v.Index != i || v.Def != args[1].Def || len(v.Def.Results) != len(args) {
				return fmt.Errorf("takes the copies of one %s, in order", HostStart)
			}
		} else if isCopy {
			return fmt.Errorf("only a %s may use the copies of a %s", HostWait, HostStart)
		}
	}
	return nil
}
