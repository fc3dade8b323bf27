package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"slices"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"

	"github.com/gradc/gradc/internal/textfile"
	"github.com/gradc/gradc/pretrained/bert"
)

// These bound the server's memory, and how long a request waits. Past the last two, it answers 503 at once.
const (
	maxRequestBytes = 4 << 20
	maxRequests     = 256            // that are being read, queued or answered
	maxQueuedTexts  = 4 * batchTexts // with those of the batch at work
)

// patience is how long a client may take to send a request, and to read the answer. Tests shorten it.
var patience = 30 * time.Second

// serve answers requests until ctx ends, and then those that have begun.
func serve(ctx context.Context, embedder *bert.Embedder, listener net.Listener) error {
	b := newBatcher(embedder)
	working, stop := context.WithCancel(context.Background())
	defer stop()
	go b.work(working)

	mux := http.NewServeMux()
	mux.Handle("POST /", b)
	server := &http.Server{Handler: mux, ReadTimeout: patience, WriteTimeout: patience, MaxHeaderBytes: 64 << 10}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.Background())
	}
}

// A batcher joins the requests that arrive while it is busy into the next batch. A lone request
// waits for nothing, and under load the batches grow by themselves.
type batcher struct {
	embedder *bert.Embedder
	jobs     chan *job
	requests *semaphore.Weighted
	texts    *semaphore.Weighted
}

func newBatcher(embedder *bert.Embedder) *batcher {
	return &batcher{
		embedder: embedder,
		jobs:     make(chan *job, maxRequests),
		requests: semaphore.NewWeighted(maxRequests),
		texts:    semaphore.NewWeighted(maxQueuedTexts),
	}
}

// A job is one request. The batcher sets vectors or err, and then closes done.
type job struct {
	ctx     context.Context // ends if the client hangs up
	texts   []string
	vectors [][]float32
	err     error
	done    chan struct{}
}

func (b *batcher) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !b.requests.TryAcquire(1) {
		refuseAsBusy(w)
		return
	}
	defer b.requests.Release(1)

	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	isJSON := mediaType == "application/json"
	texts, err := readTexts(http.MaxBytesReader(w, r.Body, maxRequestBytes), isJSON)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if !b.texts.TryAcquire(int64(len(texts))) {
		refuseAsBusy(w)
		return
	}
	control := http.NewResponseController(w)
	control.SetWriteDeadline(time.Time{}) // the wait is not the client's fault
	j := &job{ctx: r.Context(), texts: texts, done: make(chan struct{})}
	b.jobs <- j // there is room for every request
	<-j.done
	b.texts.Release(int64(len(texts)))
	control.SetWriteDeadline(time.Now().Add(patience))

	// Writing fails only if the client has gone.
	switch _, refused := errors.AsType[*bert.TextError](j.err); {
	case refused:
		http.Error(w, j.err.Error(), http.StatusBadRequest)
	case j.err != nil:
		http.Error(w, j.err.Error(), http.StatusInternalServerError)
	case isJSON:
		w.Header().Set("Content-Type", "application/json")
		json.NewEncoder(w).Encode(j.vectors)
	default:
		w.Header().Set("Content-Type", "application/x-ndjson")
		writeLines(w, j.vectors)
	}
}

func refuseAsBusy(w http.ResponseWriter) {
	w.Header().Set("Retry-After", "1")
	w.Header().Set("Connection", "close") // or the answer would wait for the rest of the request
	http.Error(w, "the queue is full: try again later", http.StatusServiceUnavailable)
}

func readTexts(r io.Reader, isJSON bool) (texts []string, err error) {
	if isJSON {
		texts, err = readJSON(r)
	} else {
		var line string
		for line, err = range textfile.Lines(r) {
			if err != nil || len(texts) > batchTexts {
				break
			}
			texts = append(texts, line)
		}
	}
	if _, large := errors.AsType[*http.MaxBytesError](err); large || len(texts) > batchTexts {
		return nil, fmt.Errorf("a request may have at most %d texts and %d bytes", batchTexts, maxRequestBytes)
	}
	return texts, err
}

func readJSON(r io.Reader) (texts []string, err error) {
	body, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	var array []*string // or null would pass for the empty text
	if !utf8.Valid(body) || json.Unmarshal(body, &array) != nil || array == nil || slices.Contains(array, nil) {
		return nil, errors.New(`want a JSON array of strings in UTF-8, such as ["One text", "and another"]`)
	}
	for _, text := range array {
		texts = append(texts, *text)
	}
	return texts, nil
}

func (b *batcher) work(ctx context.Context) {
	for {
		select {
		case first := <-b.jobs:
			b.answer(b.gather(first))
		case <-ctx.Done():
			return
		}
	}
}

// gather returns first and the jobs that are waiting, until they have enough texts. It ends
// those whose clients have hung up.
func (b *batcher) gather(first *job) (batch []*job) {
	texts := 0
	for j := first; ; j = <-b.jobs {
		if j.err = j.ctx.Err(); j.err != nil {
			close(j.done)
		} else {
			batch = append(batch, j)
			texts += len(j.texts)
		}
		if texts >= batchTexts || len(b.jobs) == 0 {
			return batch
		}
	}
}

func (b *batcher) answer(batch []*job) {
	// The work stops when the last of its clients has hung up.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		for _, j := range batch {
			<-j.ctx.Done() // which it is after the answer too
		}
		cancel()
	}()

	var texts []string
	for _, j := range batch {
		texts = append(texts, j.texts...)
	}
	vectors, err := b.embedder.Embed(ctx, texts)
	if err != nil && len(batch) > 1 {
		// One client's bad text must not fail the others.
		for alone := range slices.Chunk(batch, 1) {
			b.answer(alone)
		}
		return
	}
	for _, j := range batch {
		if j.err = err; err == nil {
			j.vectors = vectors[:len(j.texts)]
			vectors = vectors[len(j.texts):]
		}
		close(j.done)
	}
}
