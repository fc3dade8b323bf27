package train

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/gradc/gradc/internal/format/tfevents"
	"github.com/gradc/gradc/runtime"
)

// Metrics records a run's numbers in a folder: in metrics.csv, and in an event file that
// TensorBoard shows. Nothing is buffered, so a run that is killed keeps all that it has
// recorded. Its methods are safe for concurrent use.
type Metrics struct {
	mu          sync.Mutex
	csv, events *os.File
	err         error // of the first write that failed; a file may then end within a record
	refusal     error // the first of a name or a module
}

// OpenMetrics starts to record in the folder dir, which it makes if need be. What an
// earlier run recorded there stays, and this run continues it.
func OpenMetrics(dir string) (*Metrics, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	csv, err := openRows(filepath.Join(dir, "metrics.csv"))
	if err != nil {
		return nil, err
	}
	events, err := createEvents(dir)
	if err != nil {
		csv.Close()
		return nil, err
	}
	return &Metrics{csv: csv, events: events}, nil
}

func createEvents(dir string) (*os.File, error) {
	for now := time.Now(); ; now = now.Add(1) { // a coarse clock can give the same name twice
		f, err := os.OpenFile(filepath.Join(dir, tfevents.FileName(now)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if errors.Is(err, os.ErrExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if _, err := f.Write(tfevents.Start(now)); err != nil {
			f.Close()
			return nil, err
		}
		return f, nil
	}
}

// longestName keeps a row well within [tailBytes].
const longestName = 1000

// Add records a metric's value at a step. TensorBoard groups names by what comes before a slash,
// as in "loss/training". Close returns the first error again, so a loop may leave it until then.
func (m *Metrics) Add(step int, name string, value float64) error {
	if name == "" || len(name) > longestName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return m.refuse(fmt.Errorf("the metric's name %.80q must be one line of UTF-8 text, of 1 to %d bytes", name, longestName))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if m.err == nil {
		_, m.err = m.csv.Write(formatRow(step, name, value, now))
	}
	if m.err == nil {
		_, m.err = m.events.Write(tfevents.Scalar(now, int64(step), name, float32(value)))
	}
	return m.err
}

// refuse returns err, and keeps it for Close.
func (m *Metrics) refuse(err error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refusal = cmp.Or(m.refusal, err)
	return err
}

// watchedState matches a state of optim.Watch: the optimizer's scope, the statistic and the layer.
var watchedState = regexp.MustCompile(`^(.*\.)?watch\.(grad_norm|update_ratio)\.(.+)$`)

// AddLayers records each layer's gradient norm and update ratio in the module's last step, for
// the optimizers that were given optim.Watch. For the optimizer "adam" and the layer "fc1",
// the names are "adam.grad_norm/fc1" and "adam.update_ratio/fc1".
func (m *Metrics) AddLayers(step int, module *runtime.Module) error {
	found := false
	for _, v := range module.Variables() {
		if len(v.Shape) > 0 || !watchedState.MatchString(v.Name) {
			continue
		}
		found = true
		value, err := readScalar(module, v)
		if err != nil {
			return m.refuse(err)
		}
		if err := m.Add(step, watchedState.ReplaceAllString(v.Name, "$1$2/$3"), value); err != nil {
			return err
		}
	}
	if !found {
		return m.refuse(errors.New("the model keeps no statistics of its layers; give its optimizer the option optim.Watch()"))
	}
	return nil
}

func readScalar(module *runtime.Module, v runtime.Spec) (float64, error) {
	if v.DType == runtime.F64 {
		var value float64
		err := module.Get(v.Name, &value)
		return value, err
	}
	var value float32
	err := module.Get(v.Name, &value)
	return float64(value), err
}

// Close closes the files. It fails if anything could not be recorded.
func (m *Metrics) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return cmp.Or(m.err, m.refusal, m.csv.Close(), m.events.Close())
}
