package importer

import (
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

// similarities returns the kernel of each row of the input with each of n support vectors.
func (c *call) similarities(n int) tensor {
	x := ranked(asRows(c.in(0)), 2).To(ir.F32)
	vectors := c.numbers("support_vectors").Reshape(n, x.Dim(1))
	params := attr(c, "kernel_params", []float64{0, 0, 0})
	if len(params) != 3 {
		refuse("the attribute kernel_params needs 3 entries, not %v", params)
	}
	gamma, offset, degree := params[0], params[1], params[2]
	switch c.choice("kernel_type", "LINEAR", "POLY", "RBF", "SIGMOID") {
	case "POLY":
		return x.Linear(vectors).Mul(gamma).Add(offset).Pow(degree)
	case "RBF":
		return x.Unsqueeze(1).Sub(vectors).Square().Sum(2).Mul(-gamma).Exp()
	case "SIGMOID":
		return x.Linear(vectors).Mul(gamma).Add(offset).Tanh()
	}
	return x.Linear(vectors)
}

func svmRegressor(c *call) tensor {
	c.choice("post_transform", "NONE")
	n := required[int](c, "n_supports")
	y := c.similarities(n).Linear(c.numbers("coefficients").Reshape(1, n)).Add(c.numbers("rho").Reshape(1))
	if c.flag("one_class") {
		return builder.Where(y.Gt(0), y.FullLike(1), -1)
	}
	return y
}

// svmClassifier has a score for each pair of classes, whose sign votes for one of the two.
// The support vectors lie class by class, and each has a coefficient for every other class.
func svmClassifier(c *call) []tensor {
	c.choice("post_transform", "NONE")
	labels := c.labels()
	classes := labels.Dim(0)
	required[[]int](c, "vectors_per_class")
	counts := c.each("vectors_per_class", classes, 0)
	if classes < 2 {
		refuse("it needs at least two classes")
	}
	// The file's own size bounds the number of pairs, and so the lists below.
	rho := c.numbers("rho")
	if pairs := unrolled(classes, "its classes") * (classes - 1) / 2; rho.Dim(0) != pairs {
		refuse("the attribute rho has %d entries, but its classes make %d pairs", rho.Dim(0), pairs)
	}
	coefficients := c.numbers("coefficients").Reshape(classes-1, -1)
	kernels := c.similarities(coefficients.Dim(1)).SplitSizes(1, counts...)
	weights := coefficients.SplitSizes(1, counts...)

	// Column i·(classes-1) + j has what class i's vectors say of its j-th opponent.
	parts := builder.Cat(1, generate(classes, func(i int) tensor { return kernels[i].Linear(weights[i]) })...)
	var firsts, seconds, ofFirst, ofSecond []int
	for i := range classes {
		for j := i + 1; j < classes; j++ {
			firsts, seconds = append(firsts, i), append(seconds, j)
			ofFirst, ofSecond = append(ofFirst, i*(classes-1)+j-1), append(ofSecond, j*(classes-1)+i)
		}
	}
	scores := parts.IndexSelect(1, c.g.Const(ofFirst)).Add(parts.IndexSelect(1, c.g.Const(ofSecond))).Add(rho)

	won := scores.Gt(0)
	votes := c.full(ir.I32, 0, scores.Dim(0), classes).IndexAdd(1, c.g.Const(slices.Concat(firsts, seconds)), builder.Cat(1, won, won.Not()).To(ir.I32))
	if classes == 2 {
		scores = builder.Cat(1, scores.Neg(), scores)
	}
	return []tensor{labels.IndexSelect(0, votes.ArgMax(1)), scores}
}
