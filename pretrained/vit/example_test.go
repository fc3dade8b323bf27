package vit_test

import (
	"context"
	"fmt"
	"image"
	"log"
	"os"
	"slices"

	"github.com/gradc/gradc/pretrained/vit"
)

func ExampleLoadClassifier() {
	// For a published model: hub.Open(ctx, "google/vit-base-patch16-224")
	classifier, err := vit.LoadClassifier(os.DirFS("testdata/classifier"))
	if err != nil {
		log.Fatal(err)
	}
	picture := image.NewGray(image.Rect(0, 0, 640, 480)) // or a file's, from vision.Decode
	logits, err := classifier.Classify(context.Background(), []image.Image{picture})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(classifier.Labels()[slices.Index(logits[0], slices.Max(logits[0]))])
	// Output: newt
}
