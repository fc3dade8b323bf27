package modelfile

import "encoding/json"

// A List is a setting that a file may give as one value or as several, such as eos_token_id.
type List[T any] []T

// UnmarshalJSON reads an array, or a lone element.
func (l *List[T]) UnmarshalJSON(text []byte) error {
	if text[0] == '[' || string(text) == "null" {
		return json.Unmarshal(text, (*[]T)(l))
	}
	*l = make(List[T], 1)
	return json.Unmarshal(text, &(*l)[0])
}
