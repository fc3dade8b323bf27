package oracle

import "testing"

func TestOracleSpecial(t *testing.T) {
	definitions := map[string]definition{
		"logcumsumexp": single(func(c *call) T { return c.x.LogCumSumExp(c.int("dim")) }),
	}
	for name, f := range map[string]func(T) T{
		"asinh": T.Asinh, "acosh": T.Acosh, "atanh": T.Atanh, "erfc": T.Erfc, "erfinv": T.ErfInv,
		"log_ndtr": T.LogNdtr, "lgamma": T.Lgamma, "digamma": T.Digamma,
	} {
		definitions[name] = single(func(c *call) T { return f(c.x) })
	}
	runAll(t, "special", definitions, 38)
}
