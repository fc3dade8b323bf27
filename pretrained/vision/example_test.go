package vision_test

import (
	"fmt"
	"log"
	"os"

	"github.com/gradc/gradc/pretrained/vision"
)

// This turns a picture into the input that a model expects.
func ExamplePreprocessor_Batch() {
	preprocessor, err := vision.LoadPreprocessor(os.DirFS("../vit/testdata/classifier"))
	if err != nil {
		log.Fatal(err)
	}
	file, err := os.Open("testdata/420.jpg")
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	picture, err := vision.Decode(file)
	if err != nil {
		log.Fatal(err)
	}
	batch, err := preprocessor.Batch(picture)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(batch.DType(), batch.Shape())
	// Output: f32 [1 3 16 16]
}
