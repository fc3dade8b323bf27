package main

import (
	"fmt"
	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
	"math/rand"
	"os"
	"strconv"
	"time"
)

func main() {
	n, _ := strconv.Atoi(os.Args[1])
	w, _ := strconv.Atoi(os.Args[2])
	p := new(gradc.Profile)
	prog, err := gradc.Compile(func(g *builder.Graph) {
		net := nn.Sequential{nn.NewLinear(g.Scope("a"), 2, w), nn.Func(builder.Tensor.Tanh)}
		for i := range 3 {
			net = append(net, nn.NewLinear(g.Scope(fmt.Sprint("l", i)), w, w), nn.Func(builder.Tensor.Tanh))
		}
		net = append(net, nn.NewLinear(g.Scope("z"), w, 1))
		opt := optim.NewAdam(g.Scope("opt"), g.Params())
		g.TrainFunc("Step", func(f *builder.Func) {
			x := f.Input("x", ir.F32, n, 2)
			u := net.Apply(x)
			du := builder.Grad(u.Sum(), x)[0]
			dd := builder.Grad(du.Index(1, 0).Sum(), x)[0]
			r := du.Index(1, 1).Add(u.Index(1, 0).Mul(du.Index(1, 0))).Sub(dd.Index(1, 0).Mul(0.01))
			l := r.Mul(r).Mean()
			opt.Step(l.Backward())
			f.Output("l", l)
		})
	}, gradc.Threads(1), gradc.Profiling(p))
	if err != nil {
		panic(err)
	}
	x := make([]float32, 2*n)
	for i := range x {
		x[i] = rand.Float32()
	}
	var l float32
	prog.Func("Step").Call(x, &l)
	p.Reset()
	best := time.Hour
	for s := time.Now(); time.Since(s) < 400*time.Millisecond; {
		t := time.Now()
		if err := prog.Func("Step").Call(x, &l); err != nil {
			panic(err)
		}
		best = min(best, time.Since(t))
	}
	fmt.Println("{", best)
	fmt.Print(p)
}
