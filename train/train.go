// Package train has the plumbing around a training loop: an IDX reader, shuffled and padded
// batches, a progress bar, metrics for spreadsheets and TensorBoard, early stopping, and a clean
// stop on Ctrl-C.
//
// Below it, package tabular reads CSV files, imagefolder reads folders of pictures, tensorfile reads
// safetensors and NumPy's files, and curve draws losses. Nothing in gradc's core depends on any of them.
package train

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gradc/gradc/runtime"
)

// ErrInterrupted is wrapped by the error of a [Run] that was stopped and has saved its checkpoint.
var ErrInterrupted = errors.New("interrupted")

// Run runs loop with a context that ends on Ctrl-C or SIGTERM. loop should give it
// to CallContext and return the error. Run then saves m, as its last whole step left
// it, to the file checkpoint. A second Ctrl-C ends the process at once.
//
// If that file holds the best epoch of an [EarlyStopping], it stays, and the checkpoint
// goes beside it: model.last.safetensors for model.safetensors.
func Run(m *runtime.Module, checkpoint string, loop func(context.Context) error) error {
	if _, err := os.Stat(filepath.Dir(checkpoint)); err != nil { // better known before training than after
		return fmt.Errorf("the checkpoint %s could not be written: %w", checkpoint, err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	err := loop(ctx)
	if ctx.Err() == nil || err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	if _, err := readBest(checkpoint); err == nil {
		extension := filepath.Ext(checkpoint)
		checkpoint = strings.TrimSuffix(checkpoint, extension) + ".last" + extension
	}
	if err := m.Save(checkpoint); err != nil {
		return fmt.Errorf("interrupted, and no checkpoint was written: %w", err)
	}
	return fmt.Errorf("%w; the checkpoint is in %s", ErrInterrupted, checkpoint)
}
