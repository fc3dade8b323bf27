package dtype

import "testing"

func TestNamesParseBack(t *testing.T) {
	for _, want := range []DType{Of[float32](), Of[float64](), Of[int32](), Of[int64](), Of[uint8](), Of[bool](), Of[BFloat16](), Of[Float16](), Of[int8]()} {
		if got, ok := Parse(want.String()); !ok || got != want {
			t.Errorf("Parse(%q) = %v, %v", want, got, ok)
		}
	}
	for _, name := range []string{"", "f8", DType(0).String()} {
		if got, ok := Parse(name); ok {
			t.Errorf("Parse(%q) = %v, want no type", name, got)
		}
	}
}
