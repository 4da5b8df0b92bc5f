package redact

import (
	"cmp"
	"encoding/base64"
	"strconv"
	"strings"
	"unicode"
)

// StandIns makes values to render with in place of secrets. Equal secrets get equal stand-ins, since charts compare them.
// A stand-in is as secret as what it stands for.
type StandIns struct {
	// Keep is nil for stand-ins that differ in every character. With it they keep what a template may insist on:
	// punctuation, PEM blocks, and these words.
	Keep Vocabulary
	// Switches replaces booleans and zeros, and nothing else. They take a render of their own, since they turn
	// whole templates off and would leave the other secrets nothing to be compared with.
	Switches bool
}

// HasSwitch reports whether a value has a boolean or a zero in it.
func HasSwitch(value any) (found bool) {
	eachText(value, "", func(_, text string, isKey bool) { found = found || !isKey && isSwitch(text) })
	return found
}

func isSwitch(text string) bool { return text == "true" || text == "false" || text == "0" }

// For returns a copy of a value with a stand-in for each string and number. Booleans and zeros stay, except with Switches.
func (s StandIns) For(value any) any {
	switch value := value.(type) {
	case map[string]any:
		copied := make(map[string]any, len(value))
		for key, item := range value {
			copied[key] = s.For(item)
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, item := range value {
			copied[i] = s.For(item)
		}
		return copied
	case string:
		return s.Text(value)
	case bool:
		return value != s.Switches
	case float64:
		if s.Switches {
			return cmp.Or(value, 1)
		}
		if other, err := strconv.ParseFloat(shiftDigits(strconv.FormatFloat(value, 'f', -1, 64)), 64); err == nil && value != 0 {
			return other
		}
	}
	return value
}

// Text returns a stand-in, which has the same length unless it is a boolean's.
func (s StandIns) Text(secret string) string {
	if s.Switches {
		return cmp.Or(map[string]string{"true": "false", "false": "true"}[secret], secret)
	}
	if decoded, err := base64.StdEncoding.DecodeString(secret); err == nil && len(decoded) >= distinctive && printable(decoded) {
		return base64.StdEncoding.EncodeToString([]byte(s.Text(string(decoded))))
	}
	switch {
	case s.Keep == nil && strings.ContainsFunc(secret, func(c rune) bool { return !unicode.IsSpace(c) }):
		return strings.Map(shift, secret)
	case strings.Contains(secret, "-----BEGIN "):
		return secret
	}
	out := []byte(secret)
	for word := range words(secret) {
		if word.start > 0 && secret[word.start-1] == '\\' {
			word.start++ // An escape must stay one.
		}
		if text := word.of(secret); len(text) < wordLike || !s.Keep.knows(text) {
			copy(out[word.start:word.end], strings.Map(shift, text))
		}
	}
	return string(out)
}

func shiftDigits(number string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsDigit(c) {
			return shift(c)
		}
		return c
	}, number)
}

// shift returns another character of the same class and width. Hexadecimal digits stay such, and no number starts with a zero.
func shift(c rune) rune {
	for _, class := range []string{"123456789", "abcdef", "ghijklmnopqrstuvwxyz", "ABCDEF", "GHIJKLMNOPQRSTUVWXYZ"} {
		if at := strings.IndexRune(class, c); at >= 0 {
			return rune(class[(at+1)%len(class)])
		}
	}
	switch {
	case c == '0':
		return '5'
	case c == '\n':
		return c
	case c > unicode.MaxLatin1 && c != unicode.ReplacementChar:
		return c ^ 1
	case c > unicode.MaxASCII:
		return 'à' + (c+1)%('ö'-'à')
	}
	return 'g' + c%('z'-'g')
}
