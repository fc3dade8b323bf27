package lm_test

import (
	"math"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/testing/tinylm"
)

func TestQuantizedModelsStayNearPythonsLogits(t *testing.T) {
	for _, name := range []string{"gpt2", "llama-biases"} {
		c := tinylm.Open(t, name)
		g, err := open(t, c).NewGenerator(gradc.Precision(builder.Int8))
		must(t, err)
		var differences, squares float64
		for length, want := range c.Logits {
			got, err := g.Logits(t.Context(), c.Text[:length])
			must(t, err)
			for i := range want {
				differences += math.Pow(float64(got[i]-want[i]), 2)
				squares += math.Pow(float64(want[i]), 2)
			}
		}
		if d := math.Sqrt(differences / squares); !(1e-4 < d && d < 0.05) {
			t.Errorf("%s is off by %.2g", name, d)
		}
	}
}
