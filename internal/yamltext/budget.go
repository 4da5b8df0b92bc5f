package yamltext

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	yaml11 "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"

	"github.com/skeg-dev/skeg/internal/limit"
)

const (
	// costPerNode is what a key, value, list or map counts besides its text.
	costPerNode = 64
	// costPerMap is what even the smallest map takes on top of that.
	costPerMap = 256
	maxDepth   = 200
	// maxMarks bounds what a parser builds of one text before anything can be counted.
	maxMarks = 400_000
)

var parserGuard = regexp.MustCompile(`yaml: (line \d+: )?(document contains excessive aliasing|exceeded max depth)`)

// Budget bounds what some texts may expand to, together. It is not safe for concurrent use.
type Budget struct{ size, left int }

// NewBudget returns a budget of size bytes. Every key, value, list and map counts 64 and the length
// of its text, and a map 256 more.
func NewBudget(size int) *Budget { return &Budget{size: size, left: size} }

// Spend counts text that is kept without being parsed.
func (b *Budget) Spend(size int) error { return b.spend(size, 0, 0) }

func (b *Budget) spend(cost, depth, line int) error {
	if depth > maxDepth {
		return tooDeep(line)
	}
	if b.left -= cost; b.left < 0 {
		return b.overspent(line)
	}
	return nil
}

func (b *Budget) overspent(line int) error {
	return exceeded(line, "the YAML is too large or its aliases expand too far: the limit is %d MiB in all, once parsed; make it smaller", b.size>>20)
}

func tooDeep(line int) *Error {
	return exceeded(line, "the document nests too deeply: the limit is %d levels; flatten it", maxDepth)
}

func exceeded(line int, format string, args ...any) *Error {
	return &Error{Line: line, Cause: fmt.Sprintf(format, args...), exceeded: true}
}

// MarkLimit makes an error with which a YAML parser guards itself match [limit.ErrExceeded]. It returns others as they are.
func MarkLimit(err error) error {
	if err != nil && !errors.Is(err, limit.ErrExceeded) && parserGuard.MatchString(err.Error()) {
		return limit.Errorf("%w; that is the limit of the YAML parser, so write the document out more plainly", err)
	}
	return err
}

// Admit tells whether the first document of text is safe to hand to any parser. It spends nothing, and leaves
// syntax errors to that parser. The parsers' own guards count nodes, and so let a long text be repeated without end.
func (b *Budget) Admit(text string) error {
	if err := b.admitSize(text); err != nil || !mayHaveAlias(text) {
		return err
	}
	var root yaml.Node
	if err := yaml.Unmarshal([]byte(text), &root); err != nil {
		if yaml11.Unmarshal([]byte(text), &undecoded{}) == nil {
			return syntaxError(text, err)
		}
		return nil
	}
	if (expansion{ceiling: b.left + 1, anchored: map[*yaml.Node]int{}}).of(&root) > b.left {
		return b.overspent(0)
	}
	return nil
}

func (b *Budget) admitSize(text string) error {
	if len(text) > b.left {
		return b.overspent(0)
	}
	if len(text) > maxMarks && countMarks(text) > maxMarks {
		return exceeded(0, "the document has too many items: the limit is %d of the characters - : , ? [ and {; split it", maxMarks)
	}
	return nil
}

// countMarks counts the characters that can start an item. Each starts at most a key and a value.
func countMarks(text string) (marks int) {
	for _, mark := range []string{"-", ":", ",", "?", "[", "{"} {
		marks += strings.Count(text, mark)
	}
	return marks
}

// mayHaveAlias reports whether some name follows both an & and a *, which in most texts none does.
func mayHaveAlias(text string) bool {
	if strings.HasPrefix(text, "\xFF\xFE") || strings.HasPrefix(text, "\xFE\xFF") {
		return true // The parsers read UTF-16 too.
	}
	anchors := namesAfter(text, "&")
	if len(anchors) == 0 {
		return false
	}
	for name := range namesAfter(text, "*") {
		if anchors[name] {
			return true
		}
	}
	return false
}

func namesAfter(text, sign string) map[string]bool {
	const nameBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	names := map[string]bool{}
	for {
		_, rest, found := strings.Cut(text, sign)
		if !found {
			return names
		}
		if text = strings.TrimLeft(rest, nameBytes); len(text) < len(rest) {
			names[rest[:len(rest)-len(text)]] = true
		}
	}
}

// expansion works out a tree's cost with its aliases expanded, without expanding them.
type expansion struct {
	ceiling  int
	anchored map[*yaml.Node]int
}

func (e expansion) of(n *yaml.Node) int {
	if n.Kind == yaml.AliasNode {
		if cost, known := e.anchored[n.Alias]; known {
			return cost
		}
		return e.ceiling // It lies inside its own anchor.
	}
	cost := costPerNode + len(n.Value)
	for _, child := range n.Content {
		cost = min(cost+e.of(child), e.ceiling)
	}
	if n.Anchor != "" {
		e.anchored[n] = cost
	}
	return cost
}
