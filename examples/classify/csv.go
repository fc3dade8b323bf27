package main

import (
	"fmt"

	"github.com/gradc/gradc/train/tabular"
)

// A row is a labelled text.
type row struct {
	text  string
	label int64
	line  int
}

// minRows leaves one row in the held-out tenth.
const minRows = 10

// readCSV returns a file's rows, and the names of their labels.
func readCSV(path, textColumn, labelColumn string) (rows []row, classes []string, err error) {
	t, err := tabular.Read(path, textColumn, labelColumn)
	if err != nil {
		return nil, nil, err
	}
	texts, err := t.Texts(textColumn)
	if err != nil {
		return nil, nil, err
	}
	labels, classes, err := t.Labels(labelColumn)
	if err != nil {
		return nil, nil, err
	}
	switch {
	case t.Len() < minRows:
		return nil, nil, fmt.Errorf("%s has %d rows, and training needs at least %d", path, t.Len(), minRows)
	case len(classes) == 1:
		return nil, nil, fmt.Errorf("%s: every row has the same label", path)
	case len(classes) > t.Len()/2:
		return nil, nil, fmt.Errorf("%s has %d labels for %d rows, too many to learn; check that -label names the right column", path, len(classes), t.Len())
	}
	for i, text := range texts {
		rows = append(rows, row{text, labels[i], t.Line(i)})
	}
	return rows, classes, nil
}
