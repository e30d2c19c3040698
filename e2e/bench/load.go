package main

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A connection speaks HTTP/1.1 with keep-alive, and spends as little of the
// shared CPU as it can.
type connection struct {
	*tls.Conn
	reader            *bufio.Reader
	request, response bytes.Buffer
}

func (c *connection) post(body []byte) ([]byte, error) {
	return c.send("POST /mutate?timeout=10s", body)
}

// send returns the response's body, which the next call overwrites.
func (c *connection) send(methodAndPath string, body []byte) ([]byte, error) {
	c.request.Reset()
	fmt.Fprintf(&c.request, "%s HTTP/1.1\r\nHost: berth.berth-system.svc:443\r\nUser-Agent: kube-apiserver-admission\r\n"+
		"Content-Length: %d\r\nAccept: application/json, */*\r\nContent-Type: application/json\r\nAccept-Encoding: gzip\r\n\r\n", methodAndPath, len(body))
	c.request.Write(body)
	if _, err := c.Write(c.request.Bytes()); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	c.response.Reset()
	if _, err = c.response.ReadFrom(response.Body); err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, &c.response)
	}
	return c.response.Bytes(), err
}

// A sample is the cost of one request, over one turn.
type sample struct {
	cpu, p50, p99 time.Duration
}

// measure sends count requests over some connections, each waiting for its answer.
func (t *target) measure(bodies [][]byte, connections, count int) (sample, error) {
	open := make([]*connection, connections)
	for i := range open {
		c, err := t.dial()
		if err != nil {
			return sample{}, err
		}
		defer c.Close()
		// The handshake and the first growth of buffers are not a request's cost.
		if _, err := c.post(bodies[0]); err != nil {
			return sample{}, err
		}
		open[i] = c
	}

	before, err := t.cpu()
	if err != nil {
		return sample{}, err
	}
	latencies := make([]time.Duration, count)
	var next atomic.Int64
	var senders errgroup.Group
	for _, c := range open {
		senders.Go(func() error {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				start := time.Now()
				if _, err := c.post(bodies[i%len(bodies)]); err != nil {
					return fmt.Errorf("%s: %w", t.name, err)
				}
				latencies[i] = time.Since(start)
			}
			return nil
		})
	}
	if err := senders.Wait(); err != nil {
		return sample{}, err
	}
	after, err := t.cpu()
	slices.Sort(latencies)
	return sample{cpu: (after - before) / time.Duration(count), p50: latencies[count/2], p99: latencies[count*99/100]}, err
}

func median[T cmp.Ordered](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
