package train

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gradc/gradc/internal/testing/fuzztest"
	"github.com/gradc/gradc/optim"
)

// rowsIn returns the rows of metrics.csv, less their times.
func rowsIn(dir string) (rows []string) {
	text := must(os.ReadFile(filepath.Join(dir, "metrics.csv")))
	for _, record := range must(csv.NewReader(strings.NewReader(string(text))).ReadAll()) {
		rows = append(rows, strings.Join(record[:3], " "))
	}
	return rows
}

// resumedRun records a run that is killed within a write, and then resumed.
func resumedRun(t *testing.T) (dir string) {
	dir = filepath.Join(t.TempDir(), "run")
	prog := climber(optim.Watch())
	for step := 1; step <= 2; step++ {
		m := must(OpenMetrics(dir))
		t.Cleanup(func() { m.Close() })
		must(0, prog.Func("Step").Call())
		must(0, m.Add(300*step, "loss/é", 0.1*float64(step)))
		must(0, m.AddLayers(300*step, prog.Module))
		if step == 1 {
			must(m.csv.WriteString(`301,"a,`))
			must(m.events.WriteString("\x20\x00\x00"))
		}
	}
	return dir
}

func TestAResumedRunAppends(t *testing.T) {
	dir := resumedRun(t)
	want := []string{
		"step name value",
		"300 loss/é 0.1", "300 sgd.grad_norm/fc 2", "300 sgd.update_ratio/fc 1",
		"600 loss/é 0.2", "600 sgd.grad_norm/fc 2", "600 sgd.update_ratio/fc 0.5",
	}
	if got := rowsIn(dir); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	files := must(filepath.Glob(filepath.Join(dir, "events.out.tfevents.*")))
	if len(files) != 2 || !strings.Contains(string(must(os.ReadFile(files[1]))), "sgd.update_ratio/fc\x15\x00\x00\x00\x3f") {
		t.Errorf("the last of %q does not have the last ratio", files)
	}
}

func TestTensorBoardReadsTheSameValues(t *testing.T) {
	python := os.Getenv("GRADC_TENSORBOARD")
	if python == "" {
		t.Skip("GRADC_TENSORBOARD does not name a Python that has tensorboard")
	}
	got := string(must(exec.Command(python, "-X", "utf8", "testdata/events.py", resumedRun(t)).Output()))
	want := fmt.Sprintf(`300 loss/é %.9f
600 loss/é %.9f
300 sgd.grad_norm/fc 2.000000000
600 sgd.grad_norm/fc 2.000000000
300 sgd.update_ratio/fc 1.000000000
600 sgd.update_ratio/fc 0.500000000
`, float32(0.1), float32(0.2))
	if strings.ReplaceAll(got, "\r", "") != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}

func TestNamesStayText(t *testing.T) {
	dir := t.TempDir()
	m := must(OpenMetrics(dir))
	for _, name := range []string{"=1+1", " @a", "-log p", "a;=1", `a,"b"`, "top-5"} {
		must(0, m.Add(1, name, math.Inf(1)))
	}
	want := []string{"1 '=1+1 Inf", "1 ' @a Inf", "1 '-log p Inf", "1 a;'=1 Inf", `1 a,"b" Inf`, "1 top-5 Inf"}
	if got := rowsIn(dir)[1:]; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	wantError(t, m.Add(1, "a\n=1", 0), "one line")
	wantError(t, m.AddLayers(1, climber().Module), "optim.Watch")
	wantError(t, m.Close(), "one line")
}

func TestAFailedWriteIsReported(t *testing.T) {
	m := must(OpenMetrics(t.TempDir()))
	m.events.Close()
	wantError(t, m.Add(1, "loss", 1), "write")
	wantError(t, m.Close(), "write")
}

func TestEarlierRowsStay(t *testing.T) {
	for content, refusal := range map[string]string{
		"\ufeffstep,name,value,time\r\n1,a,2,today":                 "",
		"step,name,value,time\n1,a,2,today\nmy best run":            "",
		"step,name,value,time\n" + strings.Repeat("1", 2*tailBytes): "",
		"epoch,loss\n1,2": "no rows can be added",
	} {
		path := filepath.Join(t.TempDir(), "metrics.csv")
		must(0, os.WriteFile(path, []byte(content), 0o666))
		if m, err := OpenMetrics(filepath.Dir(path)); refusal != "" {
			wantError(t, err, refusal)
		} else {
			must(0, must(m, err).Add(2, "a", 3))
			must(0, m.Close())
			content += "\n2,a,3,"
		}
		if got := string(must(os.ReadFile(path))); !strings.HasPrefix(got, content) {
			t.Errorf("got %q, want %q", got, content)
		}
	}
}

// Whatever is in metrics.csv, opening it is refused and changes nothing, or loses at most an
// incomplete last line. The next row then has a line of its own.
func FuzzOpenMetrics(f *testing.F) {
	row := string(formatRow(-1, `a,"b"`, 0.5, time.Unix(0, 0)))
	path := filepath.Join(f.TempDir(), "metrics.csv")
	fuzztest.Target{
		Seeds:    [][]byte{[]byte(metricsHeader + "\n" + row + row), []byte("\ufeff" + metricsHeader + "\r\n" + row + "\x00\x00")},
		Edits:    []fuzztest.Edit{fuzztest.Byte, fuzztest.Cut, fuzztest.Cut},
		Variants: 30,
		Check: func(t *testing.T, before []byte) {
			must(0, os.WriteFile(path, before, 0o666))
			file, err := openRows(path)
			if err == nil {
				must(file.WriteString(row))
				must(0, file.Close())
			}
			after := must(os.ReadFile(path))
			wholeLines := before[:bytes.LastIndexByte(before, '\n')+1]
			if err != nil && !bytes.Equal(after, before) || err == nil && !(bytes.HasPrefix(after, wholeLines) && bytes.HasSuffix(after, []byte("\n"+row))) {
				t.Errorf("it became %q: %v", after, err)
			}
		},
	}.Run(f)
}
