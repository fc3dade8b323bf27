package train

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/gradc/gradc/internal/format/safetensors"
	"github.com/gradc/gradc/internal/sys/robustio"
	"github.com/gradc/gradc/runtime"
)

// A StopRule says when an [EarlyStopping] ends a run, and which epochs it counts.
type StopRule struct {
	Patience int  // how many epochs after the best one to stop; at least 1
	Maximize bool // whether a higher metric is better, as for an accuracy
	Resume   bool // whether to continue from the best epoch in the file, if there is one
}

// EarlyStopping ends a run when a metric no longer improves, and keeps the best epoch's checkpoint.
//
// The checkpoint is written as soon as its epoch is seen, with the epoch and the metric inside
// it. So a run that is killed loses neither, and the two never disagree.
type EarlyStopping struct {
	module *runtime.Module
	path   string
	rule   StopRule
	best   *bestEpoch // nil until a metric is finite
	first  *int       // the first epoch that was observed
}

// bestKey is the entry of a checkpoint's metadata that holds a bestEpoch.
const bestKey = "gradc.best"

type bestEpoch struct {
	Epoch    int     `json:"epoch"`
	Metric   float64 `json:"metric"`
	Maximize bool    `json:"maximize"`
}

// NewEarlyStopping keeps m's best checkpoint in the file at path. Unless the rule says to resume,
// a file that is already there is an error: a worse epoch of this run would replace it.
func NewEarlyStopping(m *runtime.Module, path string, rule StopRule) (*EarlyStopping, error) {
	if rule.Patience < 1 {
		return nil, fmt.Errorf("the patience is %d, and must be at least 1", rule.Patience)
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil { // better known before training than after
		return nil, fmt.Errorf("the checkpoint %s could not be written: %w", path, err)
	}
	best, err := readBest(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, fmt.Errorf("%w; remove it, or name another file", err)
	case !rule.Resume:
		return nil, fmt.Errorf("%s holds the best epoch of an earlier run; remove it, name another file, or set Resume to continue that run", path)
	case best.Maximize != rule.Maximize:
		return nil, fmt.Errorf("%s is from a run in which Maximize was %v; remove it, or name another file", path, best.Maximize)
	}
	return &EarlyStopping{module: m, path: path, rule: rule, best: best}, nil
}

func readBest(path string) (*bestEpoch, error) {
	f, err := robustio.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	r, err := safetensors.NewReader(bufio.NewReader(f))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	var best bestEpoch
	if json.Unmarshal([]byte(r.Metadata[bestKey]), &best) != nil {
		return nil, fmt.Errorf("%s is a checkpoint that early stopping did not write", path)
	}
	return &best, nil
}

// Observe takes an epoch's metric, saves the module if that is the best so far, and reports
// whether to stop. A tie is no improvement, and nor is a NaN or an infinity.
func (e *EarlyStopping) Observe(epoch int, metric float64) (stop bool, err error) {
	if e.first == nil {
		e.first = &epoch
	}
	if e.improves(metric) {
		best := &bestEpoch{epoch, metric, e.rule.Maximize}
		text, err := json.Marshal(best)
		if err != nil {
			return false, err
		}
		if err := runtime.SaveWithMetadata(e.module, e.path, map[string]string{bestKey: string(text)}); err != nil {
			return false, err
		}
		e.best = best
	}
	if e.best == nil {
		return epoch-*e.first+1 >= e.rule.Patience, nil
	}
	return epoch-e.best.Epoch >= e.rule.Patience, nil
}

func (e *EarlyStopping) improves(metric float64) bool {
	switch {
	case math.IsNaN(metric) || math.IsInf(metric, 0):
		return false
	case e.best == nil:
		return true
	case e.rule.Maximize:
		return metric > e.best.Metric
	}
	return metric < e.best.Metric
}

// Restore loads the best checkpoint into the module, and returns its epoch and its metric.
func (e *EarlyStopping) Restore() (epoch int, metric float64, err error) {
	if e.best == nil {
		return 0, 0, errors.New("there is no best epoch to restore: none has had a finite metric")
	}
	saved, err := readBest(e.path)
	if err != nil {
		return 0, 0, err
	}
	if *saved != *e.best {
		return 0, 0, fmt.Errorf("another run has replaced %s; give each run its own file", e.path)
	}
	return e.best.Epoch, e.best.Metric, e.module.Load(e.path)
}
