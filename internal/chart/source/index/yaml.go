package index

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"

	"go.yaml.in/yaml/v3"
)

// line is a line that is neither blank nor a comment.
type line struct {
	offset int64
	indent int
	text   []byte // without indentation; valid until the next line is read
}

func (l line) startsItem() bool {
	return l.text[0] == '-' && (len(l.text) == 1 || l.text[1] == ' ')
}

var quotedKey = regexp.MustCompile(`^("([^"\\]|\\.)*"|'([^']|'')*')`)

// key splits "key: value". The value lacks a trailing comment only if it is empty.
func (l line) key() (key string, value []byte, ok bool) {
	quoted := quotedKey.Find(l.text)
	name, value, ok := bytes.Cut(l.text[len(quoted):], []byte(": "))
	if !ok {
		if name, ok = bytes.CutSuffix(l.text[len(quoted):], []byte(":")); !ok {
			return "", nil, false
		}
	}
	if value = bytes.TrimSpace(value); bytes.HasPrefix(value, []byte("#")) {
		value = nil
	}
	if quoted != nil {
		err := yaml.Unmarshal(quoted, &key)
		return key, value, err == nil
	}
	return string(bytes.TrimRight(name, " ")), value, true
}

// eachLine cuts off very long lines, which only descriptions have. It returns the size of the input.
func eachLine(r io.Reader, visit func(line) error) (int64, error) {
	lines := bufio.NewReaderSize(r, 256<<10)
	var offset int64
	for continued := false; ; {
		raw, err := lines.ReadSlice('\n')
		text := bytes.TrimLeft(raw, " ")
		l := line{offset, len(raw) - len(text), bytes.TrimRight(text, " \t\r\n")}
		if !continued && len(l.text) > 0 && l.text[0] != '#' {
			if err := visit(l); err != nil {
				return 0, err
			}
		}
		offset += int64(len(raw))
		if continued = errors.Is(err, bufio.ErrBufferFull); errors.Is(err, io.EOF) {
			return offset, nil
		} else if err != nil && !continued {
			return 0, err
		}
	}
}

// yamlScanner finds the charts of a block-style index by their indentation.
type yamlScanner struct {
	found          func(name string, start, end int64) error
	listed, inside bool
	indent         int // of the charts' names
	name           string
	start          int64
}

func scanYAML(r io.Reader, found func(name string, start, end int64) error) error {
	s := &yamlScanner{found: found}
	size, err := eachLine(r, s.visit)
	if err != nil {
		return err
	}
	if !s.listed {
		return errNotIndex
	}
	return s.endChart(size)
}

func (s *yamlScanner) visit(l line) error {
	if l.indent == 0 {
		return s.visitTop(l)
	}
	if !s.inside || l.startsItem() || s.indent > 0 && l.indent != s.indent {
		return nil
	}
	if l.text[0] == '{' && s.indent == 0 {
		return errNotIndex
	}
	name, _, ok := l.key()
	if !ok {
		return nil
	}
	err := s.endChart(l.offset)
	s.indent = l.indent
	s.name = name
	s.start = l.offset
	return err
}

// visitTop heeds only an index's own keys: other text at the margin has spilled from a bad entry.
func (s *yamlScanner) visitTop(l line) error {
	switch key, value, _ := l.key(); key {
	case "entries":
		if len(value) > 0 {
			return errNotIndex
		}
		s.listed = true
		s.inside = true
	case "apiVersion", "generated", "serverInfo", "publicKeys", "annotations":
		s.inside = false
		return s.endChart(l.offset)
	}
	return nil
}

func (s *yamlScanner) endChart(end int64) error {
	name := s.name
	if s.name = ""; name == "" {
		return nil
	}
	return s.found(name, s.start, end)
}

// yamlParser cuts a chart's section into items, and parses each alone.
type yamlParser struct {
	found     func(Entry)
	named     bool // the line with the chart's name has passed
	indent    int  // of the items' dashes
	keyIndent int  // of the current item's keys
	flow      bool // the current piece is in flow style, and is kept whole
	flowList  bool // the whole list is
	keep      bool
	piece     []byte
}

func parseYAML(r io.Reader, _ string, found func(Entry)) error {
	p := &yamlParser{found: found, indent: -1}
	_, err := eachLine(r, func(l line) error {
		p.visit(l)
		return nil
	})
	p.flush()
	return err
}

func (p *yamlParser) visit(l line) {
	if !p.named {
		p.named = true
		if _, l.text, _ = l.key(); len(l.text) == 0 {
			return
		}
	}
	switch {
	case p.flowList || p.indent < 0 && l.text[0] == '[':
		p.flowList = true
		p.append(l)
		return
	case l.startsItem() && (p.indent < 0 || l.indent == p.indent):
		p.flush()
		p.indent = l.indent
		p.keyIndent = 0
		p.piece = append(p.piece, "-\n"...)
		rest := bytes.TrimLeft(l.text[1:], " ")
		l.indent = l.indent + len(l.text) - len(rest)
		l.text = rest
	case p.indent < 0 || l.indent <= p.indent:
		return
	}
	p.visitField(l)
}

// visitField keeps only the fields of an Entry. The others cannot spoil it then, even if they
// refer to an anchor in another entry.
func (p *yamlParser) visitField(l line) {
	if p.keyIndent == 0 {
		if len(l.text) == 0 || l.text[0] == '#' || bytes.ContainsAny(l.text[:1], "&!") && !bytes.Contains(l.text, []byte(" ")) {
			return
		}
		p.keyIndent = l.indent
		p.flow = l.text[0] == '{'
	}
	if !p.flow && l.indent == p.keyIndent && !l.startsItem() {
		key, _, _ := l.key()
		p.keep = key == "version" || key == "digest" || key == "urls" || key == "removed"
	}
	if p.flow || p.keep {
		p.append(l)
	}
}

func (p *yamlParser) append(l line) {
	if len(p.piece)+l.indent <= maxPiece {
		p.piece = append(p.piece, bytes.Repeat([]byte(" "), l.indent)...)
		p.piece = append(append(p.piece, l.text...), '\n')
	}
}

func (p *yamlParser) flush() {
	var document yaml.Node
	if yaml.Unmarshal(p.piece, &document) == nil && len(document.Content) == 1 {
		decodeNodes(document.Content[0].Content, p.found)
	}
	p.piece = p.piece[:0]
	p.keep = false
}
