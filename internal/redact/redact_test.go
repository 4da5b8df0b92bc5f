package redact_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/internal/redact"
)

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestText(t *testing.T) {
	const key = "-----BEGIN KEY-----\nMIIEowIBAAKCAQEAu1SU1LfV\n-----END KEY-----\n"
	for _, row := range []struct{ why, secret, text, want string }{
		{"inside a word", "hunter2x", "pre_hunter2xpost", "pre_(hidden)post"},
		{"in base64", "hunter2x", "a " + encoded("hunter2x"), "a (hidden)"},
		{"in a file that is in base64", "hunter2x", encoded("user:hunter2x@db"), "(hidden)"},
		{"encoded twice", "hunter2x", encoded("auth: " + encoded("me:hunter2x")), "(hidden)"},
		{"as Go quotes it", "a\"b\\c\td", fmt.Sprintf("%q", "a\"b\\c\td"), `"(hidden)"`},
		{"after a template decoded it", encoded("hunter2x"), "key: hunter2x", "key: (hidden)"},
		{"as JSON quotes it", "a<b&cdef", `{"key":"a\u003cb\u0026cdef"}`, `{"key":"(hidden)"}`},
		{"in a URL", "p@ss/word", "db://u:p%40ss%2Fword@h", "db://u:(hidden)@h"},
		{"after a template changed its case", "Hunter2x", "HUNTER2X", "(hidden)"},
		{"one indented line of many", key, "    MIIEowIBAAKCAQEAu1SU1LfV", "    (hidden)"},
		{"a short one as a word", "app", "app, apple, my-app", "(hidden), apple, my-(hidden)"},
		{"a tiny one alone", "1", "1", "(hidden)"},
		{"a tiny one does not hide line numbers", "1", "a.yaml:1", "a.yaml:1"},
		{"the placeholder is not searched", "hidden", "hidden", "(hidden)"},
		{"white space is no secret", " \n", "a b", "a b"},
	} {
		var secrets redact.Redactor
		secrets.Add(row.secret)
		assert.Equal(t, row.want, secrets.Text(row.text), row.why)
		assert.Equal(t, row.want != row.text, secrets.Holds(row.text), row.why)
	}
}

func TestNoSecretSurvives(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(length int) string {
		text := make([]byte, length)
		for i := range text {
			text[i] = "ab1-"[random.IntN(4)]
		}
		return string(text)
	}
	for range 500 {
		var secrets redact.Redactor
		one, two := word(6+random.IntN(6)), word(6+random.IntN(6))
		secrets.Add(one, two)
		shown := secrets.Text(word(random.IntN(5)) + one + word(random.IntN(5)) + two + " " + encoded(word(random.IntN(5))+one))
		assert.NotContains(t, shown, one)
		assert.NotContains(t, shown, two)
		assert.Regexp(t, `\(hidden\)$`, shown)
	}
}

func TestErrorKeepsItsCause(t *testing.T) {
	var secrets redact.Redactor
	secrets.Add("hunter2x")
	err := secrets.Error(fmt.Errorf("open hunter2x: %w", fs.ErrNotExist))
	assert.True(t, errors.Is(err, fs.ErrNotExist))
	assert.EqualError(t, err, "open (hidden): file does not exist")
	assert.NoError(t, secrets.Error(nil))
}
