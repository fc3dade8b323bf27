// First takes one step and exits: the smallest program that trains the generated model.
package main

import (
	"fmt"
	"log"

	"github.com/gradc/gradc/bench/_mlp/mlp"
)

func main() {
	loss, err := mlp.New().Step(make([]float32, 128*784), make([]int64, 128))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(loss)
}
