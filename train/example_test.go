package train_test

import (
	"fmt"
	"log"

	"github.com/gradc/gradc/train"
)

func ExampleBatches() {
	points := []float32{0, 0, 0, 1, 1, 0, 1, 1, 2, 2} // five examples of two numbers
	labels := []int64{0, 1, 1, 0, 0}
	batches, err := train.NewBatches(points, labels, 5, 2)
	if err != nil {
		log.Fatal(err)
	}
	for x, y := range batches.InOrder() { // to train, range over Shuffled(seed, epoch)
		fmt.Println(x, y)
	}
	// Output:
	// [0 0 0 1] [0 1]
	// [1 0 1 1] [1 0]
	// [2 2] [0]
}
