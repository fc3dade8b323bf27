package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gradc/gradc/pretrained/bert"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func tiny() *bert.Embedder {
	return must(bert.LoadEmbedder(os.DirFS("../../pretrained/bert/testdata/sentence")))
}

func parseLines(text string) (vectors [][]float32) {
	for line := range strings.Lines(text) {
		var vector []float32
		must(0, json.Unmarshal([]byte(line), &vector))
		vectors = append(vectors, vector)
	}
	return vectors
}

func near(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-5 }

func wantVectors(t *testing.T, e *bert.Embedder, got [][]float32, texts ...string) {
	t.Helper()
	want := must(e.Embed(t.Context(), texts))
	if !slices.EqualFunc(slices.Concat(got...), slices.Concat(want...), near) || len(got) != len(want) {
		t.Errorf("for %.40q, got %.3v, want %.3v", texts, got, want)
	}
}

func TestFilter(t *testing.T) {
	e := tiny()
	for _, input := range []string{
		"a b\n\nc\n",
		"a b\n\nc",
		"a b\r\rc\r",
		"\ufeffa b\r\n\r\nc\r\n",
		"\xff\xfea\x00 \x00b\x00\n\x00\n\x00c\x00",
		"a" + strings.Repeat(" ", 100_000) + "b\n\nc\n",
	} {
		var out strings.Builder
		must(0, filter(t.Context(), e, strings.NewReader(input), &out))
		wantVectors(t, e, parseLines(out.String()), "a b", "", "c")
	}
	err := filter(t.Context(), e, strings.NewReader(strings.Repeat("a\n", 1100)+"caf\xe9\n"), io.Discard)
	if err == nil || !strings.HasPrefix(err.Error(), "line 1101 ") || !strings.Contains(err.Error(), "UTF-8") {
		t.Errorf("Latin-1 gives %v", err)
	}
}

func TestTheLinesBeforeABadOneArePrinted(t *testing.T) {
	plain := must(bert.LoadEmbedder(os.DirFS("../../pretrained/bert/testdata/bert-sequence")))
	var out strings.Builder
	err := filter(t.Context(), plain, strings.NewReader("a\nb\n"+strings.Repeat("c ", 100)+"\nd\n"), &out)
	if err == nil || !strings.HasPrefix(err.Error(), "line 3: it has 102 tokens") {
		t.Errorf("too long a line gives %v", err)
	}
	wantVectors(t, plain, parseLines(out.String()), "a", "b")
}

func TestFilterTakesTurns(t *testing.T) {
	e := tiny()
	input, questions := io.Pipe()
	answers, output := io.Pipe()
	defer questions.Close()
	go filter(t.Context(), e, input, output)
	for _, text := range []string{"a b", "c"} {
		fmt.Fprintln(questions, text)
		wantVectors(t, e, parseLines(must(bufio.NewReader(answers).ReadString('\n'))), text)
	}
}

// start serves on loopback until the test ends, and returns the address.
func start(t *testing.T, e *bert.Embedder) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	stopped := make(chan error)
	go func() { stopped <- serve(t.Context(), e, listener) }()
	t.Cleanup(func() { must(0, <-stopped) })
	return listener.Addr().String()
}

// header starts a request whose body has so many bytes.
func header(size int, more string) string {
	return fmt.Sprintf("POST / HTTP/1.1\r\nHost: embed\r\nContent-Length: %d\r\n%s\r\n", size, more)
}

func TestServe(t *testing.T) {
	e := tiny()
	address := start(t, e)
	post := func(mediaType, body string) (string, int) {
		resp := must(http.Post("http://"+address, mediaType, strings.NewReader(body)))
		defer resp.Body.Close()
		return string(must(io.ReadAll(resp.Body))), resp.StatusCode
	}

	answer, _ := post("text/plain", "a b\nc\n")
	wantVectors(t, e, parseLines(answer), "a b", "c")
	answer, _ = post("application/json; charset=utf-8", "\ufeff"+`["a\nb", "c"]`)
	var vectors [][]float32
	must(0, json.Unmarshal([]byte(answer), &vectors))
	wantVectors(t, e, vectors, "a b", "c")

	for _, test := range []struct{ mediaType, body, want string }{
		{"application/json", `{"input": "a"}`, "want a JSON array of strings"},
		{"application/json", `["a", null]`, "want a JSON array of strings"},
		{"application/json", "[\"\xe9\"]", "in UTF-8"},
		{"text/plain", "a\n\xe9", "line 2 is not UTF-8"},
		{"text/plain", strings.Repeat("\n", batchTexts+1), "at most 1024 texts"},
		{"text/plain", strings.Repeat("a", maxRequestBytes+1), "at most 1024 texts and 4194304 bytes"},
	} {
		if answer, status := post(test.mediaType, test.body); status != http.StatusBadRequest || !strings.Contains(answer, test.want) {
			t.Errorf("%.20q: got %d %q, want %q", test.body, status, answer, test.want)
		}
	}
}

func TestAStalledClientIsDropped(t *testing.T) {
	usual := patience
	t.Cleanup(func() { patience = usual })
	patience = 20 * time.Millisecond
	conn := must(net.Dial("tcp", start(t, tiny())))
	defer conn.Close()
	io.WriteString(conn, header(100, "")+"a")
	conn.SetDeadline(time.Now().Add(usual / 2))
	if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the server still waits")
	}
}

func TestAFullQueueRefusesAndRecovers(t *testing.T) {
	b := newBatcher(tiny()) // which does not work yet, so an answer that waited would never come
	post := func(ctx context.Context, texts int) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		b.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader(strings.Repeat("a\n", texts))))
		return w
	}
	waiting, hangUp := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for range maxQueuedTexts / batchTexts {
		clients.Go(func() { post(waiting, batchTexts) })
	}
	for len(b.jobs) < maxQueuedTexts/batchTexts {
		time.Sleep(time.Millisecond)
	}
	if w := post(t.Context(), 1); w.Code != http.StatusServiceUnavailable || w.Header().Get("Retry-After") == "" {
		t.Errorf("a full queue answers %d %q", w.Code, w.Body)
	}

	hangUp()
	if batch := b.gather(<-b.jobs); len(batch) > 0 {
		t.Fatalf("%d requests would be computed for clients that have gone", len(batch))
	}
	clients.Wait()
	go b.work(t.Context())
	wantVectors(t, b.embedder, parseLines(post(t.Context(), 1).Body.String()), "a")
}

func TestJobsShareABatch(t *testing.T) {
	e := tiny()
	for _, middle := range []string{"d", "\xe9"} {
		b := newBatcher(e)
		var jobs []*job
		for _, texts := range [][]string{{"a", "b c"}, {middle}, {"e"}} {
			jobs = append(jobs, &job{ctx: t.Context(), texts: texts, done: make(chan struct{})})
			b.jobs <- jobs[len(jobs)-1]
		}
		b.answer(b.gather(<-b.jobs))
		for _, j := range jobs {
			if j.texts[0] != "\xe9" {
				wantVectors(t, e, j.vectors, j.texts...)
			} else if j.err == nil {
				t.Error("a bad text was embedded")
			}
		}
	}
}
