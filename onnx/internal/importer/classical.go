package importer

import (
	"math"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

// These are the ops of scikit-learn's models. Their numbers are attributes, and so become constants.
var classicalOps = map[string]op{
	"LinearRegressor":  one(linearRegressor),
	"LinearClassifier": many(linearClassifier),
	"SVMRegressor":     one(svmRegressor),
	"SVMClassifier":    many(svmClassifier),

	"Scaler": one(func(c *call) tensor {
		x := c.in(0).To(ir.F32)
		return x.Sub(c.perFeature("offset", x)).Mul(c.perFeature("scale", x))
	}),
	"Binarizer": one(func(c *call) tensor {
		return c.in(0).To(ir.F64).Gt(attr(c, "threshold", 0.0)).To(c.in(0).DType())
	}),
	"Normalizer":    one(normalizer),
	"Imputer":       one(imputer),
	"OneHotEncoder": one(oneHotEncoder),
	"LabelEncoder":  one(labelEncoder),

	"ArrayFeatureExtractor": one(func(c *call) tensor { return asRows(c.in(0)).IndexSelect(-1, c.in(1).Flatten()) }),
	"FeatureVectorizer":     one(featureVectorizer),

	// It would pair each column with its class. The result stays a tensor, in the classes' order.
	"ZipMap": one(func(c *call) tensor {
		c.ignore("classlabels_int64s", "classlabels_strings")
		return c.in(0)
	}),
}

// asRows makes one row of a vector.
func asRows(x tensor) tensor {
	if x.Rank() == 1 {
		return x.Unsqueeze(0)
	}
	return x
}

// numbers returns an attribute that lists integers, as I64, or floats, as F32.
func (c *call) numbers(name string) tensor {
	if _, whole := c.node.attrs[name].([]int); whole {
		return c.g.Const(c.list(name))
	}
	list := required[[]float64](c, name)
	return c.table(ir.F32, []int{len(list)}, func(i int) float64 { return list[i] })
}

// perFeature returns an attribute that has one number, or one for each feature of x.
func (c *call) perFeature(name string, x tensor) tensor {
	v := c.numbers(name)
	if v.Dim(0) != 1 && v.Dim(0) != x.Dim(-1) {
		refuse("the attribute %s has %d entries, but %v has %d features", name, v.Dim(0), x, x.Dim(-1))
	}
	return v.To(x.DType())
}

// linearScores returns a column for each row of the coefficients.
func (c *call) linearScores() tensor {
	x, coefficients := ranked(asRows(c.in(0)), 2).To(ir.F32), c.numbers("coefficients")
	rows := coefficients.Dim(0) / max(x.Dim(1), 1)
	if rows*x.Dim(1) != coefficients.Dim(0) {
		refuse("its %d coefficients do not fit the %d features of %v", coefficients.Dim(0), x.Dim(1), x)
	}
	y := x.Linear(coefficients.Reshape(rows, x.Dim(1)))
	if c.given("intercepts") {
		y = y.Add(c.numbers("intercepts").Reshape(rows))
	}
	return y
}

func linearRegressor(c *call) tensor {
	c.choice("post_transform", "NONE")
	y := c.linearScores()
	if targets := attr(c, "targets", 1); y.Dim(1) != targets {
		refuse("its coefficients do not fit %v and %d targets", c.in(0), targets)
	}
	return y
}

// labels returns the label of each of a classifier's classes.
func (c *call) labels() tensor {
	if names := attr[[]string](c, "classlabels_strings", nil); len(names) > 0 {
		return c.constant(indicesOf(names))
	}
	return c.numbers("classlabels_ints")
}

func linearClassifier(c *call) []tensor {
	c.ignore("multi_class") // how it was trained
	labels, scores := c.labels(), c.linearScores()
	if scores.Dim(1) != labels.Dim(0) || scores.Dim(1) < 2 { // with one row for two classes, runtimes differ
		refuse("%d rows of coefficients for %d classes are not supported", scores.Dim(1), labels.Dim(0))
	}
	label := labels.IndexSelect(0, scores.ArgMax(1))
	switch c.choice("post_transform", "NONE", "SOFTMAX", "LOGISTIC") {
	case "SOFTMAX":
		scores = scores.Softmax(1)
	case "LOGISTIC":
		scores = scores.Sigmoid()
	}
	return []tensor{label, scores}
}

func normalizer(c *call) tensor {
	x := ranked(c.in(0), 1, 2).To(ir.F32)
	var norm tensor
	switch c.choice("norm", "MAX", "L1", "L2") {
	case "MAX":
		norm = x.Amax(-1) // with its sign, unlike scikit-learn's
	case "L1":
		norm = x.Norm(1, -1)
	case "L2":
		norm = x.Norm(2, -1)
	}
	return x.Div(builder.Where(norm.Eq(0), 1, norm).Unsqueeze(-1))
}

func imputer(c *call) tensor {
	x := c.in(0)
	missingInt, missing := attr(c, "replaced_value_int64", 0), attr(c, "replaced_value_float", 0.0)
	switch {
	case x.DType().IsInt():
		return builder.Where(x.Eq(missingInt), c.perFeature("imputed_value_int64s", x), x)
	case math.IsNaN(missing):
		return builder.Where(x.IsNaN(), c.perFeature("imputed_value_floats", x), x)
	}
	return builder.Where(x.Eq(missing), c.perFeature("imputed_value_floats", x), x)
}

func oneHotEncoder(c *call) tensor {
	if c.given("cats_strings") {
		refuse("the attribute cats_strings is not supported")
	}
	x, categories := c.in(0).To(ir.I64), c.numbers("cats_int64s")
	matches := func(x tensor) tensor { return x.Unsqueeze(-1).Eq(categories) }
	if !c.unless("zeros") {
		x = x.Expect(c.node.kind, builder.Satisfies("each element must be one of the categories", func(x tensor) tensor { return matches(x).Any(-1) }))
	}
	return matches(x).To(ir.F32)
}

func labelEncoder(c *call) tensor {
	c.ignore("default_string", "default_int64", "default_float") // each type of value has its own
	list := func(what string) tensor {
		for _, name := range []string{what + "_int64s", what + "_floats"} {
			if c.given(name) {
				return c.numbers(name)
			}
		}
		panic(refusalf("%s are supported only as %[1]s_int64s or %[1]s_floats", what))
	}
	x, keys, values := c.in(0).Unsqueeze(-1), list("keys"), list("values")
	otherwise := c.g.Const([]int{attr(c, "default_int64", -1)})
	if values.DType() == ir.F32 {
		otherwise = c.full(ir.F32, attr(c, "default_float", math.Copysign(0, -1)), 1)
	}
	matches := x.Eq(keys)
	if keys.DType() == ir.F32 {
		matches = matches.Or(x.IsNaN().And(keys.IsNaN()))
	}
	last := builder.Where(matches, c.g.Arange(ir.I32, keys.Dim(0)).Add(1), 0).Amax(-1)
	return builder.Cat(0, otherwise, values.Reshape(keys.Dim(0))).IndexSelect(0, last)
}

// featureVectorizer joins its inputs, each cut or padded to its stated width.
func featureVectorizer(c *call) tensor {
	c.in(0)
	parts := c.from(0)
	required[[]int](c, "inputdimensions")
	for i, width := range c.each("inputdimensions", len(parts), 0) {
		x := asRows(parts[i]).Flatten(1).To(ir.F32)
		parts[i] = x.Pad(0, 0, width-x.Dim(1))
	}
	return builder.Cat(1, parts...)
}
