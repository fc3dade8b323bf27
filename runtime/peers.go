package runtime

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gradc/gradc/runtime/host"
	"github.com/gradc/gradc/runtime/program"
)

// Join makes m one rank of a job. Users call Job.Join, of package mpi.
//
// It is for gradc's own packages, and may change in any release.
func Join(m *Module, peers host.Peers) {
	m.keys.setRank(peers.Rank())
	m.peers.Store(&peers)
}

func isSum(s *program.Step) bool { return s.Kind == program.Start && s.Host.Name == host.AllReduce }

// sumsOf returns the operands of the all-reduces among steps, in order.
func sumsOf(steps []program.Step) (sums []program.Port) {
	for _, s := range steps {
		if isSum(&s) {
			sums = append(sums, s.Host.Types...)
		}
	}
	return sums
}

// checkSums refuses a function whose all-reduces would not pair up with those of a
// rank that has other sizes, or takes another branch, or whose updates would differ from its.
func (d *definition) checkSums(c *code) error {
	same := func(a, b program.Port) bool { return a.DType == b.DType && slices.Equal(a.Shape, b.Shape) }
	anywhere := 0
	for s := range c.AllSteps() {
		if isSum(s) {
			anywhere++
		}
	}
	if len(sumsOf(c.Compute)) != anywhere || slices.ContainsFunc(d.sums, func(p program.Port) bool { return p.DType != F32 && p.DType != F64 }) {
		return errors.New("an all-reduce must take one tensor of f32 or f64, outside any loop or branch")
	}
	if !slices.EqualFunc(sumsOf(c.Compute), d.sums, same) {
		return errors.New("what it averages over the ranks must not depend on its varying sizes")
	}
	if anywhere > 0 && host.HasPeers.Load() && len(d.permanent) > 0 && c.interpreted() != d.permanent[0].interpreted() {
		return errors.New("the system refuses executable memory, and the interpreter would round otherwise than the other ranks")
	}
	return nil
}

// Fingerprint describes, a line for each part, what the ranks of a job must have in
// common. That leaves out the varying sizes.
//
// It is for gradc's own packages, and may change in any release.
func Fingerprint(m *Module) (lines []string, err error) {
	if m.err != nil {
		return nil, m.err
	}
	lines = append(lines, "the back end "+cmp.Or(m.hardware, m.Backend())) // another might round an update otherwise
	for _, v := range m.vars {
		lines = append(lines, fmt.Sprintf("the variable %s, %s", v.Name, host.TypeString(v.DType, v.Shape)))
	}
	for _, f := range m.funcs {
		fn := f.fn
		for i, p := range fn.ports[:fn.inputs] {
			shape := fn.inputShape(nil, i, slices.Repeat([]int{unknown}, len(fn.sizeNames)))
			lines = append(lines, fmt.Sprintf("%s's input %s, %s", fn.name, p.Name, host.TypeString(p.DType, shape)))
		}
		for _, p := range fn.sums {
			lines = append(lines, fmt.Sprintf("%s's all-reduce of %s", fn.name, host.TypeString(p.DType, p.Shape)))
		}
		if len(fn.sums) > 0 && m.digest != nil {
			lines = append(lines, fmt.Sprintf("%s's ops and constants with the digest %s", fn.name, m.digest(fn.name)))
		}
	}
	return lines, nil
}

// begin tells the other ranks, if the function involves any, that a call starts.
func (fr *frame) begin(fn *function) error {
	if len(fn.sums) == 0 {
		return nil
	}
	if peers := fn.module.peers.Load(); peers != nil {
		fr.call.Peers = *peers
		fr.call.Peers.Begin(fn.name, fn.sums)
	} else if host.HasPeers.Load() {
		return fmt.Errorf("%s averages over the ranks, but its module has not joined the job: call Job.Join", fn.name)
	}
	return nil
}

// agree returns the outcome of a call on all ranks, given this one's so far.
func (fr *frame) agree(err error) error {
	if peers := fr.call.Peers; peers != nil {
		fr.call.Peers = nil
		return peers.End(err)
	}
	return err
}
