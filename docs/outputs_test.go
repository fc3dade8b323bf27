package docs_test

// These print the messages that the manual quotes, where no package's own Example does.

import (
	"fmt"
	"log"
	"strings"

	"github.com/gradc/gradc/examples/generate/digits"
	"github.com/gradc/gradc/train/tabular"
)

func Example_sizeThatWasNotGenerated() {
	_, err := digits.New().Predict(make([]uint8, 5*784), nil)
	fmt.Println(err)
	// Output:
	// Predict: no code was generated for batch=5: add -size batch=5 to gradc gen
}

func Example_ambiguousNumber() {
	flats, err := tabular.Read("testdata/flats.csv", "Town")
	if err != nil {
		log.Fatal(err)
	}
	_, err = tabular.Numbers[float32](flats, "Rent")
	fmt.Println(strings.TrimPrefix(err.Error(), "testdata/"))
	// Output:
	// flats.csv: line 2 has "1.250" in the column "Rent", which is 1.25 with a decimal point and 1250 with a decimal comma; set the Format's Decimal
}
