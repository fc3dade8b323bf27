package flash

import "testing"

func TestATargetGetsLargerBlocksWithinTheBound(t *testing.T) {
	for _, c := range []struct {
		scores     []int
		wantedSide int
		want       [2]int
	}{
		{[]int{4, 2048, 2048}, 0, [2]int{256, 256}},
		{[]int{4, 2048, 2048}, 1024, [2]int{1024, 1024}},
		{[]int{96, 2048, 2048}, 1024, [2]int{256, 256}},
		{[]int{96, 1, 8192}, 1024, [2]int{1, 1024}},
		{[]int{1, 600, 600}, 1024, [2]int{600, 600}},
	} {
		queries, keys := gridOf(c.scores, c.wantedSide)
		if got := [2]int{queries.size, keys.size}; got != c.want {
			t.Errorf("scores of %v have blocks of %v with the wanted side %d, want %v", c.scores, got, c.wantedSide, c.want)
		}
	}
}
