package main

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gradc/gradc/pretrained/bert"
	"github.com/gradc/gradc/pretrained/hub"
)

var (
	soakTime  = flag.Duration("soak", 0, "load the server for so long, in place of two rounds")
	soakModel = flag.String("soak-model", "../../pretrained/bert/testdata/sentence", "the `name` or folder of the model to soak")
)

// TestSoak loads the server in rounds, with good clients and bad ones at once. Between rounds
// it is idle, and must then hold no more than it did before.
func TestSoak(t *testing.T) {
	s := newSoak(t, must(bert.LoadEmbedder(must(hub.Open(t.Context(), *soakModel)))))
	s.ask(rand.New(rand.NewPCG(0, 0))) // by when the server has all its own goroutines
	idle := settle(usage{goroutines: math.MaxInt, descriptors: math.MaxInt})
	var history []usage
	for begun := time.Now(); len(history) < 2 || time.Since(begun) < *soakTime; {
		roundBegun := time.Now()
		s.round(len(history))
		busy := time.Since(roundBegun)
		now := settle(idle)
		if now.goroutines > idle.goroutines || now.descriptors > idle.descriptors {
			t.Fatalf("the server held %v, and now holds %v", idle, now)
		}
		history = append(history, now)
		if *soakTime > 0 {
			t.Logf("after %v: %v", time.Since(begun).Round(time.Second), now)
			time.Sleep(busy / 2)
		}
	}

	// The early rounds may still compile the model for new lengths.
	warm, last := history[len(history)/3], history[len(history)-1]
	if last.heap > warm.heap+warm.heap/10+4<<20 || last.resident > warm.resident+warm.resident/4+32<<20 {
		t.Errorf("the server has grown from %v to %v", warm, last)
	}
	slices.Sort(s.refusals)
	t.Logf("%d rounds: %v", len(history), s.counts)
	t.Logf("a refusal took %v in the median, and at most %v", s.refusals[len(s.refusals)/2], s.refusals[len(s.refusals)-1])
}

// A soak is a server, and the texts to send it.
type soak struct {
	t       *testing.T
	address string
	client  *http.Client
	texts   []string // from short to long
	vectors [][]float32

	mu       sync.Mutex
	counts   map[string]int
	refusals []time.Duration
}

func newSoak(t *testing.T, e *bert.Embedder) *soak {
	s := &soak{t: t, address: start(t, e), client: &http.Client{Transport: new(http.Transport)}, counts: map[string]int{}}
	rng := rand.New(rand.NewPCG(1, 2))
	words := strings.Fields(`a b c the server answers déjà 你好 🙂 3.14 "quoted" [SEP] unbelievably`)
	for i := range 64 {
		var text strings.Builder
		for range i * i * i / 600 { // the longest are truncated
			text.WriteString(words[rng.IntN(len(words))] + " ")
		}
		s.texts = append(s.texts, text.String())
		s.vectors = append(s.vectors, must(e.Embed(t.Context(), []string{text.String()}))[0])
	}
	return s
}

func (s *soak) round(number int) {
	clients := []func(*rand.Rand){s.ask, s.ask, s.ask, s.askWrongly, s.askSlowly, s.hangUp}
	var group sync.WaitGroup
	for i, client := range clients {
		rng := rand.New(rand.NewPCG(uint64(number), uint64(i)))
		group.Go(func() {
			for range 4 {
				client(rng)
			}
		})
	}
	group.Wait()
	if number%4 == 0 {
		s.burst()
		s.crowd()
	}
	s.client.CloseIdleConnections()
}

// choose returns the indices of some texts, and a request's body that has them as lines.
func (s *soak) choose(rng *rand.Rand) (chosen []int, body string) {
	longest := 1 + rng.IntN(len(s.texts))
	for range rng.IntN(1 << rng.IntN(6)) {
		chosen = append(chosen, rng.IntN(longest))
		body += s.texts[chosen[len(chosen)-1]] + "\n"
	}
	return chosen, body
}

func (s *soak) ask(rng *rand.Rand) {
	chosen, body := s.choose(rng)
	if rng.IntN(2) == 0 {
		s.check(chosen, parseLines(s.want(http.StatusOK, "text/plain", strings.NewReader(body))))
		return
	}
	array := must(json.Marshal(strings.Split(body, "\n")[:len(chosen)]))
	var vectors [][]float32
	json.Unmarshal([]byte(s.want(http.StatusOK, "application/json", strings.NewReader(string(array)))), &vectors) // check sees a failure
	s.check(chosen, vectors)
}

func (s *soak) askSlowly(rng *rand.Rand) {
	chosen, body := s.choose(rng)
	r, w := io.Pipe()
	go func() {
		for part := range slices.Chunk([]byte(body), 1+len(body)/5) {
			w.Write(part)
			time.Sleep(2 * time.Millisecond)
		}
		w.Close()
	}()
	s.check(chosen, parseLines(s.want(http.StatusOK, "text/plain", r)))
	s.count("slow requests", 1)
}

func (s *soak) askWrongly(rng *rand.Rand) {
	bad := []struct{ mediaType, body string }{
		{"application/json", `["cut`},
		{"application/json", strings.Repeat("[", 20_000)},
		{"text/plain", "caf\xe9\n"},
		{"text/plain", strings.Repeat("a\n", batchTexts+1)},
		{"text/plain", strings.Repeat("a", maxRequestBytes+1)},
	}
	request := bad[rng.IntN(len(bad))]
	s.want(http.StatusBadRequest, request.mediaType, strings.NewReader(request.body))
	s.count("bad requests", 1)
}

// hangUp sends all of a request, some of one, or what is none, and does not wait for an answer.
func (s *soak) hangUp(rng *rand.Rand) {
	_, body := s.choose(rng)
	request := header(len(body), "") + body
	conn := must(net.Dial("tcp", s.address))
	io.WriteString(conn, []string{request, request, request[:rng.IntN(len(request))], body}[rng.IntN(4)])
	time.Sleep(time.Duration(rng.IntN(5)) * time.Millisecond)
	conn.Close()
	s.count("hang-ups", 1)
}

// burst sends more texts than the queue holds. A fast model may still answer them all.
// At the first answer the other clients hang up.
func (s *soak) burst() {
	const short = 12
	ctx, hangUp := context.WithCancel(s.t.Context())
	defer hangUp()
	var group sync.WaitGroup
	for range 2 * maxQueuedTexts / batchTexts {
		group.Go(func() {
			status, answer, err := s.post(ctx, "text/plain", strings.NewReader(strings.Repeat(s.texts[short]+"\n", batchTexts)))
			switch {
			case status == http.StatusOK:
				hangUp()
				s.check(slices.Repeat([]int{short}, batchTexts), parseLines(answer))
			case status == http.StatusServiceUnavailable:
				s.count("refused for texts", 1)
			case ctx.Err() != nil:
				s.count("hang-ups", 1)
			default:
				s.t.Errorf("in a burst: %d %q, %v", status, answer, err)
			}
		})
	}
	group.Wait()
}

// crowd opens requests that never send their texts, until one is refused.
func (s *soak) crowd() {
	for range maxRequests + 1 {
		conn := must(net.Dial("tcp", s.address))
		defer conn.Close()
		begun := time.Now()
		io.WriteString(conn, header(100, "Expect: 100-continue\r\n"))
		if must(http.ReadResponse(bufio.NewReader(conn), nil)).StatusCode == http.StatusServiceUnavailable {
			s.refused(begun)
			s.count("refused for requests", 1)
			return
		}
	}
	s.t.Errorf("more than %d requests are open at once", maxRequests)
}

func (s *soak) post(ctx context.Context, mediaType string, body io.Reader) (status int, answer string, err error) {
	req := must(http.NewRequestWithContext(ctx, http.MethodPost, "http://"+s.address, body))
	req.Header.Set("Content-Type", mediaType)
	begun := time.Now()
	resp, err := s.client.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusServiceUnavailable {
		s.refused(begun)
	}
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return 0, "", err
	}
	return resp.StatusCode, string(text), nil
}

// want returns the answer to a request, if it has the right status.
func (s *soak) want(status int, mediaType string, body io.Reader) string {
	got, answer, err := s.post(s.t.Context(), mediaType, body)
	if got != status {
		s.t.Errorf("got %d %.100q, %v; want %d", got, answer, err, status)
		return ""
	}
	return answer
}

// check compares an answer with the vectors that its texts have alone.
func (s *soak) check(chosen []int, got [][]float32) {
	if !slices.EqualFunc(chosen, got, func(i int, vector []float32) bool { return slices.EqualFunc(s.vectors[i], vector, near) }) {
		s.t.Errorf("the answer for the texts %v is wrong", chosen)
	}
	s.count("answers", 1)
	s.count("vectors", len(got))
}

func (s *soak) count(what string, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[what] += n
}

func (s *soak) refused(asked time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusals = append(s.refusals, time.Since(asked))
}

// A usage is what the process holds. Without /proc, the descriptors and the resident bytes are 0.
type usage struct{ goroutines, descriptors, heap, resident int }

func (u usage) String() string {
	return fmt.Sprintf("%d goroutines, %d descriptors, a heap of %.1f MB, %.1f MB resident", u.goroutines, u.descriptors, float64(u.heap)/1e6, float64(u.resident)/1e6)
}

// settle waits a while for goroutines and descriptors to fall to those of idle, and returns the usage then.
func settle(idle usage) (u usage) {
	for range 1000 {
		descriptors, _ := os.ReadDir("/proc/self/fd")
		u = usage{goroutines: runtime.NumGoroutine(), descriptors: len(descriptors)}
		if u.goroutines <= idle.goroutines && u.descriptors <= idle.descriptors {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	runtime.GC() // pools last one collection more
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	u.heap = int(stats.HeapAlloc)
	pages, _ := os.ReadFile("/proc/self/statm")
	fmt.Sscan(string(pages), new(int), &u.resident)
	u.resident *= os.Getpagesize()
	return u
}
