package lm

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// A sampler chooses the tokens of one text.
//
// Top-k and top-p need the likeliest tokens in order, but seldom more than some dozens. Sorting
// a vocabulary would take as long as a small model does, so they are drawn from a heap.
type sampler struct {
	Settings
	random     *rand.Rand
	candidates []candidate
	seen       []bool // by token
}

type candidate struct {
	token  int32
	weight float64 // in proportion to its probability
}

func newSampler(s Settings) (*sampler, error) {
	return &sampler{Settings: s, random: rand.New(rand.NewPCG(uint64(s.Seed), 0))}, s.check()
}

// choose returns the token that follows text. It changes logits.
func (s *sampler) choose(logits []float32, text []int32) (int32, error) {
	s.penalize(logits, text)
	best := greatest(logits)
	if math.IsNaN(float64(best)) || math.IsInf(float64(best), 0) {
		return 0, fmt.Errorf("the model gives a logit of %v after %d tokens: its weights may be damaged", best, len(text))
	}
	if s.Temperature == 0 {
		return int32(slices.Index(logits, best)), nil
	}

	s.candidates = s.candidates[:0]
	least := s.leastWanted(logits)
	for token, logit := range logits {
		if logit < least {
			continue
		}
		if weight := math.Exp(float64(logit-best) / s.Temperature); weight > 0 {
			s.candidates = append(s.candidates, candidate{int32(token), weight})
		}
	}
	kept := topP(topK(s.candidates, s.TopK), s.TopP)
	kept = slices.DeleteFunc(kept, func(c candidate) bool { return c.weight < s.MinP }) // the likeliest weighs 1
	left := s.random.Float64() * totalWeight(kept)
	for _, c := range kept {
		left -= c.weight
		if left < 0 {
			return c.token, nil
		}
	}
	return kept[len(kept)-1].token, nil // only by rounding
}

// greatest is slices.Max, with a branch in place of its slow chain of comparisons. It too returns NaN if there is one.
func greatest(logits []float32) float32 {
	best := logits[0]
	for _, logit := range logits {
		if !(logit <= best) && !math.IsNaN(float64(best)) {
			best = logit
		}
	}
	return best
}

// leastWanted returns a bound below which no logit is among the top k: the least of the maxima of k
// stretches. That spares most tokens their exponential.
func (s *sampler) leastWanted(logits []float32) float32 {
	if s.TopK == 0 || s.TopK > len(logits) {
		return float32(math.Inf(-1))
	}
	least := float32(math.Inf(1))
	for stretch := range slices.Chunk(logits, len(logits)/s.TopK) {
		least = min(least, greatest(stretch))
	}
	return least
}

// penalize applies the repetition penalty, once for each different token of text.
func (s *sampler) penalize(logits []float32, text []int32) {
	penalty := float32(s.RepetitionPenalty)
	if penalty == 0 || penalty == 1 {
		return
	}
	s.seen = append(s.seen[:0], make([]bool, len(logits))...)
	for _, token := range text {
		if int(token) >= len(logits) || s.seen[token] {
			continue
		}
		s.seen[token] = true
		if logits[token] > 0 {
			logits[token] /= penalty
		} else {
			logits[token] *= penalty
		}
	}
}

func topK(all []candidate, k int) []candidate {
	if k == 0 {
		return all
	}
	count, last := 0, 0.0
	return takeWhile(all, func(c candidate) bool {
		wanted := count < k || c.weight == last
		count++
		last = c.weight
		return wanted
	})
}

func topP(all []candidate, p float64) []candidate {
	if p == 0 || p == 1 {
		return all
	}
	missing := p * totalWeight(all)
	return takeWhile(all, func(c candidate) bool {
		wanted := missing > 0
		missing -= c.weight
		return wanted
	})
}

func totalWeight(candidates []candidate) float64 {
	total := 0.0
	for _, c := range candidates {
		total += c.weight
	}
	return total
}

// takeWhile shows the candidates to wanted, from the heaviest down, and returns those before the
// first that it refuses. It is a heapsort that stops early, so they gather at the end of all.
func takeWhile(all []candidate, wanted func(candidate) bool) []candidate {
	for i := len(all)/2 - 1; i >= 0; i-- {
		siftDown(all, i)
	}
	end := len(all)
	for end > 0 && wanted(all[0]) {
		end--
		all[0], all[end] = all[end], all[0]
		siftDown(all[:end], 0)
	}
	return all[end:]
}

// siftDown moves the candidate at i down a heap, until none below it is heavier.
func siftDown(heap []candidate, i int) {
	for child := 2*i + 1; child < len(heap); child = 2*i + 1 {
		if child+1 < len(heap) && heap[child+1].weight > heap[child].weight {
			child++
		}
		if heap[i].weight >= heap[child].weight {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
		i = child
	}
}
