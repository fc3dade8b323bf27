package tabular

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// Labels returns each row's class, as an index into classes.
//
// If no classes are known, they are the column's different texts, sorted: by value if all are
// numbers. Two that differ only in case, spaces or the spelling of a number are then an error. To
// read a second file, such as a test set, pass the classes of the first, so that the indices agree.
//
// A cell is missing if it is empty or #N/A. Other words, such as None, may be classes.
func (t *Table) Labels(column string, known ...string) (labels []int64, classes []string, err error) {
	at, err := t.column(column)
	if err != nil {
		return nil, nil, err
	}
	classes = slices.Clone(known)
	if len(classes) == 0 {
		classes, err = t.classesIn(at)
		if err != nil {
			return nil, nil, err
		}
	}
	index := map[string]int64{}
	for i, class := range classes {
		index[norm.NFC.String(class)] = int64(i)
	}
	if len(index) < len(classes) {
		return nil, nil, fmt.Errorf("%s: a class of %q is given twice", t.path, column)
	}
	labels = make([]int64, t.Len())
	for row := range labels {
		cell := norm.NFC.String(t.cell(row, at))
		label, ok := index[cell]
		switch {
		case ok:
			labels[row] = label
		case !isMissingLabel(cell):
			return nil, nil, t.errorAt(row, at, ", which is none of the %d known classes; correct it, or add it to them", len(classes))
		case !t.format.AllowMissing:
			return nil, nil, t.errorAt(row, at, fillItIn)
		default:
			labels[row] = -1
		}
	}
	return labels, classes, nil
}

func isMissingLabel(cell string) bool { return cell == "" || cell == "#N/A" }

func (t *Table) classesIn(column int) ([]string, error) {
	var classes []string
	values := map[string]float64{} // of the classes that are numbers
	firstRow := map[string]int{}   // that has each class, however it is spelled
	for row := range t.Len() {
		class := norm.NFC.String(t.cell(row, column))
		if isMissingLabel(class) {
			continue
		}
		key := fold(class)
		if v, ok := parseWith(strings.Replace(class, ",", ".", 1), '.'); ok {
			values[class] = v
			if v < 1e15 { // long identifiers differ in digits that a float loses
				key = strconv.FormatFloat(v, 'g', -1, 64)
			}
		}
		earlier, seen := firstRow[key]
		if !seen {
			firstRow[key] = row
			classes = append(classes, strings.Clone(class))
		} else if other := t.cell(earlier, column); norm.NFC.String(other) != class {
			return nil, fmt.Errorf("%s: line %d has the label %q, and line %d has %q; spell them alike, or pass both to Labels as known classes",
				t.path, t.Line(earlier), other, t.Line(row), class)
		}
	}
	slices.Sort(classes)
	if len(values) == len(classes) {
		slices.SortStableFunc(classes, func(a, b string) int { return cmp.Compare(values[a], values[b]) })
	}
	return classes, nil
}
