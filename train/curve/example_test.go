package curve_test

import (
	"log"

	"github.com/gradc/gradc/train/curve"
)

func ExampleChart() {
	chart := curve.Chart{Title: "Digits"}
	for step, loss := range []float64{2.3, 0.9, 0.4, 0.3} {
		chart.Add("training", step, loss)
	}
	if err := chart.Save("loss.svg"); err != nil {
		log.Fatal(err)
	}
}
