package tabular_test

import (
	"fmt"
	"log"

	"github.com/gradc/gradc/train/tabular"
)

// The file is from a German spreadsheet:
//
//	Flats, spring;;;
//	;;;
//	Area;Rent;Town;
//	54,5;1.250;Köln;
//	31;640;Bonn;
func Example() {
	t, err := tabular.Read("testdata/flats.csv", "town")
	if err != nil {
		log.Fatal(err)
	}
	others, err := t.Columns("town")
	if err != nil {
		log.Fatal(err)
	}
	x, err := tabular.Numbers[float32](t, others...)
	if err != nil {
		log.Fatal(err)
	}
	labels, classes, err := t.Labels("town")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(x, labels, classes)
	// Output: f32[2,2] [[54.5 1250] [31 640]] [1 0] [Bonn Köln]
}
