package cli

import (
	"fmt"
	"io"
	"time"
)

// progress tells of a long scan on standard error. A terminal gets one line
// that is rewritten; a log gets a line now and then; a quick scan says nothing.
type progress struct {
	out      io.Writer
	terminal bool
	now      func() time.Time
	// next is the earliest time for another line.
	next  time.Time
	shown int
}

const (
	progressDelay    = time.Second
	progressLogEvery = 5 * time.Second
)

func newProgress(out io.Writer) *progress {
	return &progress{out: out, terminal: isTerminal(out), now: time.Now, next: time.Now().Add(progressDelay)}
}

func (p *progress) show(text string) {
	switch now := p.now(); {
	case now.Before(p.next):
	case p.terminal:
		fmt.Fprintf(p.out, "\r%-*s", p.shown, text)
		p.shown = max(p.shown, len(text))
	default:
		fmt.Fprintln(p.out, text)
		p.next = now.Add(progressLogEvery)
	}
}

func (p *progress) clear() {
	if p.shown > 0 {
		fmt.Fprintf(p.out, "\r%*s\r", p.shown, "")
		p.shown = 0
	}
}
