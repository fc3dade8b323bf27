package tensorfile_test

import (
	"fmt"
	"log"

	"github.com/gradc/gradc/train/tensorfile"
)

func ExampleRead() {
	tensors, err := tensorfile.Read("testdata/arrays.npz", "f4")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tensors["f4"])
	// Output: f32[2,3] [[0 1 2] [3 4 5]]
}
