package train

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// metrics.csv has a row for each value, so a metric that first appears late needs no new column,
// and the file is only ever appended to.
const metricsHeader = "step,name,value,time"

// formulaStart matches where a spreadsheet would begin a formula: at the start of a name, or
// after a semicolon, at which the spreadsheets of many countries split a row.
var formulaStart = regexp.MustCompile(`(^|;)([\pZ"]*[-=+@－＝＋＠])`)

func formatRow(step int, name string, value float64, now time.Time) []byte {
	name = formulaStart.ReplaceAllString(name, "$1'$2")
	if strings.ContainsAny(name, `,"`) {
		name = `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
	}
	number := strings.TrimPrefix(strconv.FormatFloat(value, 'g', -1, 64), "+") // of +Inf
	return fmt.Appendf(nil, "%d,%s,%s,%s\n", step, name, number, now.UTC().Format("2006-01-02T15:04:05.000Z"))
}

// openRows opens metrics.csv, ready for its next row.
func openRows(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	if err := prepareRows(f); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// tailBytes is how much is read at each end of the file.
const tailBytes = 1 << 13

func prepareRows(f *os.File) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	size := info.Size()
	if size == 0 {
		_, err := f.WriteString(metricsHeader + "\n")
		return err
	}
	block := make([]byte, min(size, tailBytes))
	if _, err := f.ReadAt(block, 0); err != nil {
		return err
	}
	first, _, _ := strings.Cut(strings.TrimPrefix(string(block), "\ufeff"), "\n")
	if strings.TrimSpace(first) != metricsHeader {
		return fmt.Errorf("%s starts with %.60q, not with %q, so no rows can be added; move it, or choose another folder", f.Name(), first, metricsHeader)
	}
	if _, err := f.ReadAt(block, size-int64(len(block))); err != nil {
		return err
	}

	// A full disk or a power cut can leave a part of a row, whose open quote would swallow the
	// next ones. An editor can leave a row or a note without its line end, and that must stay.
	start := bytes.LastIndexByte(block, '\n') + 1
	last := block[start:]
	switch {
	case len(last) == 0:
		return nil
	case start > 0 && isPartOfRow(last):
		return os.Truncate(f.Name(), size-int64(len(last))) // Windows cannot truncate through a handle that appends
	}
	_, err = f.WriteString("\n")
	return err
}

// rowStart matches a step, and the zeros that some file systems leave in place of a lost write.
var rowStart = regexp.MustCompile(`^-?\d*(,|\x00*$)`)

func isPartOfRow(line []byte) bool {
	fields, err := csv.NewReader(bytes.NewReader(line)).Read()
	return rowStart.Match(line) && (err != nil || len(fields) <= strings.Count(metricsHeader, ","))
}
