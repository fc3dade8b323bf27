package ir

import (
	"github.com/gradc/gradc/internal/attr"
	"github.com/gradc/gradc/internal/limits"
)

// These are leaving the API. Use packages attr and limits.
const (
	MaxRank     = limits.Rank
	MaxSize     = limits.Size
	MaxDepth    = limits.Depth
	Letters     = attr.Letters
	Retained    = attr.Retained
	FirstOfTies = attr.FirstOfTies
	AskOf       = attr.AskOf
	AskOrZero   = attr.AskOrZero
	AskLookup   = attr.AskLookup
	Logits      = attr.Logits
	LogProbs    = attr.LogProbs
	Target      = attr.Target
	Signs       = attr.Signs
	Classes     = attr.Classes
)
