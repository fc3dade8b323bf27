package builder

import "github.com/gradc/gradc/ir"

// Erf returns the error function.
func (t Tensor) Erf() Tensor { return elementwise("Erf", ir.Erf, t) }

// Erfc returns 1 - erf(t), accurately where that is near 0.
func (t Tensor) Erfc() Tensor { return elementwise("Erfc", ir.Erfc, t) }

// ErfInv returns the inverse of the error function, which is infinite at ±1 and NaN beyond.
func (t Tensor) ErfInv() Tensor { return elementwise("ErfInv", ir.ErfInv, t) }

// LogNdtr returns the logarithm of the probability that a standard normal variable
// is below t. It and its derivatives are accurate in both tails.
func (t Tensor) LogNdtr() Tensor { return elementwise("LogNdtr", ir.LogNdtr, t) }

// Lgamma returns log|Γ(t)|, which is +Inf at 0 and at the negative whole numbers.
func (t Tensor) Lgamma() Tensor { return elementwise("Lgamma", ir.Lgamma, t) }

// Digamma returns the derivative of [Tensor.Lgamma]. It is -Inf at 0, and NaN at the negative whole numbers.
func (t Tensor) Digamma() Tensor { return elementwise("Digamma", ir.Polygamma, t) }
