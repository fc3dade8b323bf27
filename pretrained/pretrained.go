// Package pretrained has what the families of published models share. Most programs start
// from a family's package, such as bert, and get the model's files from package hub.
//
// A model is an [fs.FS] with the files of Hugging Face's transformers library. Each family has
// the same parts:
//
//   - ReadConfig reads config.json into the family's Config.
//   - New declares the model in a graph, as a layer. Other constructors add a head.
//   - Weights is an option of [gradc.Compile] that fills the model's variables.
//   - Functions whose names begin with Load do all three, for a program that only runs the model.
//
// Variables have the names that transformers gives them in a model with a head. [Save] writes
// a model of any family as such files again.
//
// A family's layers are written on gradc's public API, as your own would be.
package pretrained

import (
	"io/fs"

	"github.com/gradc/gradc/pretrained/internal/modelfile"
)

// ModelType returns the name of a model's architecture, such as "bert".
func ModelType(files fs.FS) (string, error) { return modelfile.ModelType(files) }
