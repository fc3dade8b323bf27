// Serve reads digits over HTTP, on loopback, and reloads its weights whenever their
// checkpoint changes. It needs no lock: each call sees one version of all weights,
// and a Load assigns all of them at once, or none.
//
//	go run ./examples/serve &
//	go run ./examples/mnist -save mnist.safetensors
//	curl -d "{\"pixels\": [$(yes 0 | head -784 | paste -sd, -)]}" localhost:8080/predict
//
// A request has 784 pixels from 0 to 255, row by row. The answer has the class, and
// the probability of each. Until there is a checkpoint, it has the status 503.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
)

const pixels, classes = 28 * 28, 10

// Model is the network of the mnist example, with nothing for training.
func Model(g *builder.Graph) {
	fc1 := nn.NewLinear(g.Scope("fc1"), pixels, 256)
	fc2 := nn.NewLinear(g.Scope("fc2"), 256, classes)
	g.Func("Predict", func(f *builder.Func) {
		logits := fc2.Apply(fc1.Apply(f.Input("image", ir.U8, pixels).To(ir.F32).Div(255)).ReLU())
		f.Check(logits.IsFinite(), "the weights give no finite answer")
		f.Output("class", logits.ArgMax(-1))
		f.Output("probabilities", logits.Softmax(-1))
	})
}

func main() {
	path := flag.String("checkpoint", "mnist.safetensors", "the `file` to load, and to watch")
	port := flag.Int("port", 8080, "on 127.0.0.1; 0 takes any that is free")
	if flag.Parse(); flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", *port))
	if err == nil {
		err = run(ctx, listener, *path, time.Second/2)
	}
	if err != nil {
		log.Fatal("serve: ", err)
	}
}

// run serves until ctx ends, and looks at the checkpoint once in each period.
func run(ctx context.Context, listener net.Listener, path string, period time.Duration) error {
	prog, err := gradc.Compile(Model)
	if err != nil {
		return err
	}
	s := &service{prog: prog, path: path}
	if s.reload(); !s.ready.Load() {
		log.Printf("waiting for %s, which `go run ./examples/mnist -save FILE` writes", path)
	}

	mux := http.NewServeMux()
	mux.HandleFunc("POST /predict", s.predict)
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	log.Printf("listening on http://%s/predict", listener.Addr())

	for tick := time.Tick(period); ; {
		select {
		case <-tick:
			s.reload()
		case err := <-failed:
			return err
		case <-ctx.Done():
			return server.Shutdown(context.Background()) // answers the requests that have begun
		}
	}
}

type service struct {
	prog  *gradc.Program
	path  string
	seen  os.FileInfo // the file at the last attempt to load it
	ready atomic.Bool
}

// reload loads the checkpoint if it has changed. One that does not load leaves the weights as they are.
func (s *service) reload() {
	info, err := os.Stat(s.path)
	if err != nil || s.seen != nil && os.SameFile(info, s.seen) && info.ModTime().Equal(s.seen.ModTime()) && info.Size() == s.seen.Size() {
		return
	}
	s.seen = info
	// Only passes over the state of the optimizer, which a checkpoint from training also holds.
	if err := s.prog.Load(s.path, gradc.Only("fc1", "fc2")); err != nil {
		log.Print("keeping the old weights: ", err)
		return
	}
	s.ready.Store(true)
	log.Print("loaded ", s.path)
}

type prediction struct {
	Class         int64     `json:"class"`
	Probabilities []float32 `json:"probabilities"`
}

func (s *service) predict(w http.ResponseWriter, r *http.Request) {
	image, err := readImage(http.MaxBytesReader(w, r.Body, 1<<20))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if !s.ready.Load() {
		http.Error(w, "no checkpoint has been loaded yet", http.StatusServiceUnavailable)
		return
	}
	var p prediction
	if err := s.prog.Func("Predict").CallContext(r.Context(), image, &p.Class, &p.Probabilities); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	json.NewEncoder(w).Encode(p) // fails only if the client has gone
}

func readImage(r io.Reader) ([]uint8, error) {
	var request struct{ Pixels []uint8 }
	body, err := io.ReadAll(r)
	if err == nil {
		err = json.Unmarshal(body, &request)
	}
	if err == nil && len(request.Pixels) != pixels {
		err = fmt.Errorf("there are %d pixels", len(request.Pixels))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf(`want {"pixels": [...]} with %d integers from 0 to 255`, pixels), err)
	}
	return request.Pixels, nil
}
