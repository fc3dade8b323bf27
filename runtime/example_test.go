package runtime_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"time"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/runtime"
)

// newAccount returns a module with one variable and two functions.
func newAccount() *runtime.Module {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		balance := g.Scope("account").State("balance", builder.Fill(100))
		g.Func("Deposit", func(f *builder.Func) {
			balance.Assign(balance.Add(f.Input("amounts", ir.F32, 1).Vary(0, "n").Sum()))
			f.Output("balance", balance)
		})
		g.Func("Grow", func(f *builder.Func) {
			rate, goal := f.Input("rate", ir.F32), f.Input("goal", ir.F32)
			balance.Assign(builder.While(balance.Tensor,
				func(b builder.Tensor) builder.Tensor { return b.Lt(goal) },
				func(b builder.Tensor) builder.Tensor { return b.Add(b.Mul(rate)) }))
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	return prog.Module
}

// The inputs come first, and their lengths choose the varying sizes.
func ExampleFunc_Call() {
	deposit := newAccount().Func("Deposit")
	fmt.Println(deposit.Signature())
	var balance float32
	err := deposit.Call([]float32{1, 2, 3}, &balance)
	fmt.Println(balance, err)
	// Output:
	// [amounts f32[1]] [balance f32[]]
	// 106 <nil>
}

// At a rate of 0 the loop would never end. The cancelled call changes nothing.
func ExampleFunc_CallContext() {
	m := newAccount()
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	fmt.Println(m.Func("Grow").CallContext(ctx, 0, 200))

	var balance float32
	err := m.Get("account.balance", &balance)
	fmt.Println(balance, err)
	// Output:
	// context deadline exceeded
	// 100 <nil>
}

// Load is strict, and lists all that does not match.
func ExampleRename() {
	var file bytes.Buffer
	if err := newAccount().SaveTo(&file, runtime.Rename("account", "old")); err != nil {
		log.Fatal(err)
	}
	m := newAccount()
	fmt.Println(m.LoadFrom(bytes.NewReader(file.Bytes())))
	fmt.Println(m.LoadFrom(&file, runtime.Rename("old", "account")))
	// Output:
	// load: the checkpoint does not match the model:
	// 	missing account.balance: f32[]
	// 	unexpected old.balance: f32[]
	// <nil>
}
