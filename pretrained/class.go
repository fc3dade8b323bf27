package pretrained

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gradc/gradc"
)

// A class is what a saved model is to transformers.
type class struct {
	name       string   // such as "BertForSequenceClassification"; "" keeps the base model's
	outputs    int      // of a classifier, or else 0
	companions []string // the files that it needs beside its weights and its settings
}

// A family is the models of one model_type that may be given another head.
type family struct {
	prefix     string // of the names of its classes
	scope      string // of the model without its head
	heads      []head // the first that fits decides
	companions []string
}

// A head is known by its biases. The first is that of its last layer.
type head struct {
	suffix     string // of the name of its class
	classifies bool
	biases     []string
}

var (
	answerHead = head{"ForQuestionAnswering", false, []string{"qa_outputs.bias"}}
	tokenHead  = head{"ForTokenClassification", true, []string{"classifier.bias"}}

	bertHeads = []head{
		{"ForSequenceClassification", true, []string{"classifier.bias", "bert.pooler.dense.bias"}},
		{"ForMaskedLM", false, []string{"cls.predictions.bias"}},
		tokenHead,
		answerHead,
	}
	robertaHeads = []head{
		{"ForSequenceClassification", true, []string{"classifier.out_proj.bias"}},
		{"ForMaskedLM", false, []string{"lm_head.bias"}},
		tokenHead,
		answerHead,
	}
)

var families = map[string]family{
	"bert":        {"Bert", "bert", bertHeads, tokenizerFiles},
	"roberta":     {"Roberta", "roberta", robertaHeads, tokenizerFiles},
	"xlm-roberta": {"XLMRoberta", "roberta", robertaHeads, tokenizerFiles},
	"camembert":   {"Camembert", "roberta", robertaHeads, tokenizerFiles},
	"vit":         {"ViT", "vit", []head{{"ForImageClassification", true, []string{"classifier.bias"}}}, pictureFiles},
	"resnet":      {"ResNet", "resnet", []head{{"ForImageClassification", true, []string{"classifier.1.bias"}}}, pictureFiles},
}

// classOf tells a model's class by its variables.
func classOf(modelType string, variables []gradc.Spec) (class, error) {
	f, ok := families[modelType]
	if !ok { // a language model, or a family of the user's own
		return class{companions: slices.Concat(tokenizerFiles, generationFiles, pictureFiles)}, nil
	}
	if !slices.ContainsFunc(variables, func(v gradc.Spec) bool { return strings.HasPrefix(v.Name, f.scope+".") }) {
		return class{}, fmt.Errorf("no variable is in the scope %q, where a model of the type %s has them: declare it in the outermost scope", f.scope, modelType)
	}
	sizes := map[string]int{}
	for _, v := range variables {
		sizes[v.Name] = v.Len()
	}
	for _, h := range f.heads {
		if slices.ContainsFunc(h.biases, func(name string) bool { return sizes[name] == 0 }) {
			continue
		}
		c := class{name: f.prefix + h.suffix, companions: f.companions}
		if h.classifies {
			c.outputs = sizes[h.biases[0]]
		}
		return c, nil
	}
	// With no head, an encoder from sentence-transformers is still one.
	return class{name: f.prefix + "Model", companions: slices.Concat(f.companions, sentenceFiles)}, nil
}
