package imagefolder_test

import (
	"fmt"
	"log"

	"github.com/gradc/gradc/train/imagefolder"
)

func ExampleRead() {
	pictures, err := imagefolder.Read([]string{"testdata/cmyk.jpg", "testdata/grey16.png"}, 24, 16)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(pictures.DType(), pictures.Shape())
	// Output: u8 [2 3 24 16]
}
