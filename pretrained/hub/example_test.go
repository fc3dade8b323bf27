package hub_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gradc/gradc/pretrained"
	"github.com/gradc/gradc/pretrained/hub"
)

func ExampleOpen() {
	// A name on the hub, such as "microsoft/resnet-50", may stand in place of this folder.
	files, err := hub.Open(context.Background(), "../resnet/testdata/basic")
	if err != nil {
		log.Fatal(err)
	}
	modelType, err := pretrained.ModelType(files) // from the hub, this would download only config.json
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(modelType)
	// Output: resnet
}
