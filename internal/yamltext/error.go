package yamltext

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	yaml11 "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"

	"github.com/skeg-dev/skeg/internal/limit"
)

// Error says why input cannot be read.
type Error struct {
	// Line is 0 when it is not known.
	Line  int
	Cause string
	// exceeded says that Cause names a limit.
	exceeded bool
}

// Is matches [limit.ErrExceeded] if the input is only too large or too deep.
func (e *Error) Is(target error) bool { return e.exceeded && target == limit.ErrExceeded }

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Cause
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Cause)
}

// Place formats a source and a line as source:line. It leaves out line 0.
func Place(source string, line int) string {
	if line == 0 {
		return source
	}
	return source + ":" + strconv.Itoa(line)
}

// In prefixes err with its source, and with its line if it is an [Error].
func In(source string, err error) error {
	if e, ok := errors.AsType[*Error](err); ok {
		return fmt.Errorf("%s: %w", Place(source, e.Line), &Error{Cause: e.Cause, exceeded: e.exceeded})
	}
	return fmt.Errorf("%s: %w", source, err)
}

var (
	syntaxMessage = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	// The library counts lines from 0 in these messages, and from 1 in the others.
	countedFromZero = regexp.MustCompile(`^(did not find expected (key|node content|'-' indicator|',' or|<document start>)|found (undefined tag|duplicate %|incompatible YAML))`)
	// For these the place where the construct began helps more than the place where the parser gave up.
	unfinished = regexp.MustCompile(`^(found unexpected end of stream|could not find expected ':'|did not find expected ',' or)`)
)

// syntaxError explains why text does not parse. Apart from the one about an anchor,
// the parser's messages are fixed strings.
func syntaxError(text string, err error) *Error {
	if m := unknownAnchor.FindStringSubmatch(err.Error()); m != nil {
		return &Error{
			Line:  lineAt(text, strings.Index(text, "*"+m[1])),
			Cause: "an alias names no anchor of this document; quote a value that starts with *",
		}
	}
	e := splitMessage(err)
	if parserGuard.MatchString(err.Error()) {
		return tooDeep(e.Line)
	}
	locate := whereParsingStops
	if unfinished.MatchString(e.Cause) {
		locate = whereConstructBegins
	}
	if at := locate(text); at.Cause == e.Cause {
		e.Line = at.Line
	}
	switch {
	case strings.HasPrefix(e.Cause, "control characters"):
		e.Line = lineAt(text, strings.IndexFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }))
		e.Cause = "a control character is not allowed in YAML; remove it"
	case strings.HasPrefix(e.Cause, "found incompatible YAML"):
		e.Cause = "Helm and kubectl read YAML 1.1 only; remove the %YAML line"
	case strings.HasPrefix(lineText(text, e.Line), "\t"):
		e.Cause = "a tab indents this line; YAML needs spaces"
	case strings.HasPrefix(lineText(text, e.Line), "```"):
		e.Cause = "a Markdown code fence is not YAML; remove it"
	case strings.Contains(text, ":\u00a0"):
		e.Line = lineAt(text, strings.Index(text, ":\u00a0"))
		e.Cause = "a no-break space follows a colon; YAML needs a plain space"
	default:
		e.Cause = "invalid YAML: " + e.Cause + "; check the indentation and the quotes"
	}
	return e
}

func splitMessage(err error) *Error {
	m := syntaxMessage.FindStringSubmatch(err.Error())
	if m == nil {
		return &Error{Cause: "cannot be parsed"}
	}
	line, _ := strconv.Atoi(m[1]) // The first line has no number.
	if line == 0 || countedFromZero.MatchString(m[2]) {
		line++
	}
	return &Error{Line: line, Cause: m[2]}
}

// whereParsingStops asks the older parser, which reports the faulty line rather than the start of its block.
func whereParsingStops(text string) *Error {
	decoder := yaml11.NewDecoder(strings.NewReader(text))
	for {
		if err := decoder.Decode(&undecoded{}); err != nil {
			return splitMessage(err)
		}
	}
}

// whereConstructBegins shifts the text down, because the newer parser takes the first line for none.
func whereConstructBegins(text string) *Error {
	decoder := yaml.NewDecoder(strings.NewReader("\n" + text))
	for {
		if err := decoder.Decode(&yaml.Node{}); err != nil {
			e := splitMessage(err)
			e.Line--
			return e
		}
	}
}

// undecoded takes a document without expanding it.
type undecoded struct{}

func (*undecoded) UnmarshalYAML(func(any) error) error { return nil }

func lineAt(text string, offset int) int {
	if offset < 0 {
		return 0
	}
	return 1 + strings.Count(text[:offset], "\n")
}

// lineText returns a line without the spaces that indent it.
func lineText(text string, line int) string {
	lines := strings.Split(text, "\n")
	if line < 1 || line > len(lines) {
		return ""
	}
	return strings.TrimLeft(lines[line-1], " ")
}
