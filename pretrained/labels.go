package pretrained

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Labels names a classifier's outputs. In JSON it has the form of config.json's id2label.
type Labels []string

// UnmarshalJSON reads an object whose keys are the numbers from 0.
func (l *Labels) UnmarshalJSON(text []byte) error {
	var names map[int]string
	if err := json.Unmarshal(text, &names); err != nil || names == nil {
		return err
	}
	*l = make(Labels, len(names))
	for i, name := range names {
		if i < 0 || i >= len(names) {
			return fmt.Errorf("id2label has the number %d among %d labels, which must be numbered from 0", i, len(names))
		}
		(*l)[i] = name
	}
	return nil
}

// MarshalJSON writes what [Labels.UnmarshalJSON] reads.
func (l Labels) MarshalJSON() ([]byte, error) {
	return json.Marshal(maps.Collect(slices.All(l)))
}
