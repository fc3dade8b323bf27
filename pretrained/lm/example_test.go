package lm_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gradc/gradc/pretrained/hub"
	"github.com/gradc/gradc/pretrained/lm"
)

func Example() {
	ctx := context.Background()
	files, err := hub.Open(ctx, "openai-community/gpt2")
	if err != nil {
		log.Fatal(err)
	}
	model, err := lm.Load(files)
	if err != nil {
		log.Fatal(err)
	}
	generator, err := model.NewGenerator()
	if err != nil {
		log.Fatal(err)
	}
	settings, err := lm.ReadSettings(files)
	if err != nil {
		log.Fatal(err)
	}
	settings.MaxTokens = 20

	prompt, err := model.Tokenizer.Encode("Once upon a time")
	if err != nil {
		log.Fatal(err)
	}
	for piece, err := range generator.Text(ctx, prompt, settings) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(piece)
	}
}
