package oracle

import (
	"testing"

	"github.com/gradc/gradc/dist"
)

func TestOracleDistributions(t *testing.T) {
	runAll(t, "distributions", map[string]definition{
		"Normal":    summary(func(_ *call, p list) dist.Normal { return dist.NewNormal(p[0], p[1]) }),
		"StudentT":  summary(func(_ *call, p list) dist.StudentT { return dist.NewStudentT(p[0], p[1], p[2]) }),
		"Gamma":     summary(func(_ *call, p list) dist.Gamma { return dist.NewGamma(p[0], p[1]) }),
		"Beta":      summary(func(_ *call, p list) dist.Beta { return dist.NewBeta(p[0], p[1]) }),
		"Dirichlet": summary(func(_ *call, p list) dist.Dirichlet { return dist.NewDirichlet(p[0]) }),
		"Poisson":   summary(func(_ *call, p list) dist.Poisson { return dist.NewPoisson(p[0]) }),
		"MultivariateNormal": summary(func(c *call, p list) dist.MultivariateNormal {
			if c.text("form") == "scale_tril" {
				return dist.NewMultivariateNormalTril(p[0], p[1])
			}
			return dist.NewMultivariateNormal(p[0], p[1])
		}),
		"Bernoulli": summary(func(c *call, p list) dist.Bernoulli {
			if c.text("form") == "logits" {
				return dist.NewBernoulliLogits(p[0])
			}
			return dist.NewBernoulli(p[0])
		}),
		"Categorical": summary(func(c *call, p list) dist.Categorical {
			if c.text("form") == "logits" {
				return dist.NewCategoricalLogits(p[0])
			}
			return dist.NewCategorical(p[0])
		}),
	}, 17)
}

// summary defines the outputs that testdata/distributions.py describes, or those of them that the case lists.
func summary[D dist.Distribution](construct func(c *call, parameters list) D) definition {
	return func(c *call) func() list {
		return func() list {
			n := len(c.xs) / 2
			p := construct(c, c.xs[:n])
			all := []func() T{
				func() T { return p.LogProb(c.in["value"]) },
				p.Entropy,
				func() T { return any(p).(interface{ KL(D) T }).KL(construct(c, c.xs[n:])) },
				func() T { return any(p).(interface{ Mean() T }).Mean() },
				func() T { return any(p).(interface{ Variance() T }).Variance() },
			}
			chosen := c.ints("outputs")
			if chosen == nil {
				chosen = []int{0, 1, 2, 3, 4}
			}
			var outputs list
			for _, i := range chosen {
				outputs = append(outputs, all[i]())
			}
			return outputs
		}
	}
}
