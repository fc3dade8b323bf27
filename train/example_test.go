package train_test

import (
	"fmt"
	"log"

	"github.com/gradc/gradc"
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

func ExampleLoader() {
	texts := train.Padded([][]int32{{5, 6, 7}, {8}, {9, 4}}, 0)
	labels := train.Rows(gradc.NewTensor([]int64{1, 0, 1}, 3))
	loader, err := train.NewLoader(2, texts, texts.Mask(), labels)
	if err != nil {
		log.Fatal(err)
	}
	for batch, err := range loader.InOrder() { // to train, range over Shuffled(seed, epoch)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(batch)
	}
	// Output:
	// [i32[2,3] [[5 6 7] [8 0 0]] bool[2,3] [[true true true] [true false false]] i64[2] [1 0]]
	// [i32[1,3] [[9 4 0]] bool[1,3] [[true true false]] i64[1] [1]]
}
