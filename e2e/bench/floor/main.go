// Command floor is the least that a webhook can cost: it reads a request over
// TLS and answers a constant. At /patch, that holds the patch that was last put there.
package main

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
)

const answer = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"%s","allowed":true%s}}`

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: floor ADDRESS CERT_DIR")
	}
	constant := fmt.Appendf(nil, answer, "00000000-0000-0000-0000-000000000000", "")
	http.HandleFunc("/mutate", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(constant)
	})
	var patch atomic.Pointer[[]byte]
	http.HandleFunc("PUT /patch", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		patch.Store(new(base64.StdEncoding.AppendEncode(nil, body)))
	})
	// An API server wants its request's UID back, which is the first one in the body.
	http.HandleFunc("POST /patch", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, rest, _ := bytes.Cut(body, []byte(`"uid":"`))
		uid, _, _ := bytes.Cut(rest, []byte(`"`))
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, answer, uid, fmt.Sprintf(`,"patchType":"JSONPatch","patch":"%s"`, *patch.Load()))
	})
	server := http.Server{Addr: os.Args[1], Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	log.Fatal(server.ListenAndServeTLS(filepath.Join(os.Args[2], "tls.crt"), filepath.Join(os.Args[2], "tls.key")))
}
