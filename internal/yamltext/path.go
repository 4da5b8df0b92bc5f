package yamltext

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// Path leads to a value in a document. It is written like remote[0].password. A backslash escapes
// the next character, and "" is the empty key. The empty path is the whole document.
type Path []Step

// Step is a key of a map, or an index of a list when InList is set.
type Step struct {
	Key    string
	Index  int
	InList bool
}

const emptyKey = `""`

// Key returns p followed by a map's key.
func (p Path) Key(key string) Path { return append(slices.Clip(p), Step{Key: key}) }

// Index returns p followed by a list's index.
func (p Path) Index(i int) Path { return append(slices.Clip(p), Step{Index: i, InList: true}) }

// HasPrefix reports whether p is prefix or lies under it.
func (p Path) HasPrefix(prefix Path) bool {
	return len(p) >= len(prefix) && slices.Equal(p[:len(prefix)], prefix)
}

// Lookup returns the value at p, and whether there is one. A null counts as a value.
func (p Path) Lookup(value any) (any, bool) {
	for _, step := range p {
		ok := false
		switch v := value.(type) {
		case map[string]any:
			value, ok = v[step.Key]
			ok = ok && !step.InList
		case []any:
			if ok = step.InList && step.Index < len(v); ok {
				value = v[step.Index]
			}
		}
		if !ok {
			return nil, false
		}
	}
	return value, true
}

func (p Path) String() string {
	var b strings.Builder
	for i, step := range p {
		if step.InList {
			b.WriteString("[" + strconv.Itoa(step.Index) + "]")
			continue
		}
		if i > 0 {
			b.WriteByte('.')
		}
		if step.Key == "" {
			b.WriteString(emptyKey)
		}
		for _, c := range []byte(step.Key) {
			if strings.IndexByte(`.[]\"`, c) >= 0 {
				b.WriteByte('\\')
			}
			b.WriteByte(c)
		}
	}
	return b.String()
}

// ParsePath reads what [Path.String] writes, for a document that is a map.
func ParsePath(s string) (Path, error) {
	if s == "" {
		return nil, nil
	}
	var p Path
	for {
		key, rest, err := cutKey(s)
		if err != nil {
			return nil, err
		}
		p = p.Key(key)
		for strings.HasPrefix(rest, "[") {
			digits, after, closed := strings.Cut(rest[1:], "]")
			index, err := strconv.ParseUint(digits, 10, 31)
			if !closed || err != nil {
				return nil, errors.New(`brackets take a list index, such as [0]; put a backslash before one that is part of a key`)
			}
			p = p.Index(int(index))
			rest = after
		}
		if rest == "" {
			return p, nil
		}
		if rest[0] != '.' {
			return nil, errors.New("a dot must follow a list index")
		}
		s = rest[1:]
	}
}

func cutKey(s string) (key, rest string, err error) {
	var b strings.Builder
	i := 0
	for ; i < len(s) && s[i] != '.' && s[i] != '['; i++ {
		if s[i] == '\\' {
			if i++; i == len(s) {
				return "", "", errors.New("it ends in a backslash")
			}
		}
		b.WriteByte(s[i])
	}
	switch s[:i] {
	case "":
		return "", "", errors.New("a key is empty; write it like auth.users[0].password")
	case emptyKey:
		return "", s[i:], nil
	}
	return b.String(), s[i:], nil
}
