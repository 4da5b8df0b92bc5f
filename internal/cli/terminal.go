package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"text/tabwriter"

	"golang.org/x/term"

	"github.com/skeg-dev/skeg/internal/engine/report"
)

// terminal is the process's standard streams.
type terminal struct {
	colour bool
	// live says that progress may be rewritten in place.
	live bool
	// keyboard is where a person answers, or nil when there is nobody to ask.
	keyboard *os.File
	// redirected says that the person does not see stdout.
	redirected bool

	// asking admits one question at a time.
	asking sync.Mutex
	mu     sync.Mutex
	// transient says that the last line on stderr is to be overwritten.
	transient bool
}

func newTerminal() *terminal {
	isTerminal := func(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }
	fancy := os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	t := &terminal{colour: fancy && isTerminal(os.Stdout), live: fancy && isTerminal(os.Stderr), redirected: !isTerminal(os.Stdout)}
	switch {
	case !isTerminal(os.Stderr):
	case isTerminal(os.Stdin):
		t.keyboard = os.Stdin
	default:
		// Standard input may carry the releases. Without a controlling terminal this fails, and nobody is asked.
		if keyboard, err := os.Open("/dev/tty"); err == nil {
			t.keyboard = keyboard
		}
	}
	return t
}

func (t *terminal) write(file *os.File, text string, transient bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.transient {
		_, _ = fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
	_, _ = fmt.Fprint(file, text)
	t.transient = transient
}

// print writes a result.
func (t *terminal) print(text string) { t.write(os.Stdout, text, false) }

// say writes a line of progress.
func (t *terminal) say(text string) { t.write(os.Stderr, text+"\n", false) }

// status writes a line of progress that the next one replaces, where the terminal allows.
func (t *terminal) status(text string) {
	width, _, err := term.GetSize(int(os.Stderr.Fd()))
	if !t.live || err != nil || width < 2 {
		t.say(text)
		return
	}
	runes := []rune(strings.ReplaceAll(text, "\n", " "))
	t.write(os.Stderr, string(runes[:min(len(runes), width-1)]), true)
}

func (t *terminal) printTable(indent string, rows [][]string) {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	oneCell := strings.NewReplacer("\t", " ", "\n", " ")
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = oneCell.Replace(report.Printable(cell))
		}
		_, _ = fmt.Fprintln(table, indent+strings.Join(cells, "\t"))
	}
	_ = table.Flush()
	for line := range strings.Lines(out.String()) {
		t.print(strings.TrimRight(line, " \n") + "\n")
	}
}

// remind repeats a plan on stderr, if a person is about to be asked and does not see stdout.
func (t *terminal) remind(yes bool, plan string) {
	if t.keyboard != nil && t.redirected && !yes {
		t.say(plan)
	}
}

// confirm asks a person, if there is one, before anything is written.
func (t *terminal) confirm(ctx context.Context, yes bool, question string) error {
	if yes || t.keyboard == nil {
		return nil
	}
	t.asking.Lock()
	defer t.asking.Unlock()
	t.write(os.Stderr, question+" [y/N] ", false)
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(t.keyboard).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case <-ctx.Done():
		t.say("")
		return context.Cause(ctx)
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return errors.New("not confirmed, so nothing was written")
		}
		return nil
	}
}
