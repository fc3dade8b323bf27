package pretrained_test

import (
	"fmt"
	"log"
	"os"

	"github.com/gradc/gradc/pretrained"
)

// A program that takes any model learns in this way which family's package runs it.
func ExampleModelType() {
	modelType, err := pretrained.ModelType(os.DirFS("vit/testdata/classifier"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(modelType)
	// Output: vit
}

// Texts that are padded to these lengths share compiled code.
func ExampleBucket() {
	for _, tokens := range []int{5, 50, 60, 200} {
		fmt.Println(tokens, "becomes", pretrained.Bucket(tokens))
	}
	// Output:
	// 5 becomes 8
	// 50 becomes 64
	// 60 becomes 64
	// 200 becomes 224
}
