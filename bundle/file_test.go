package bundle_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/bundle"
)

// frozen returns a file of version 1. It must stay readable for ever, so never write it anew.
func frozen(t *testing.T) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/bundle-v1.json")
	require.NoError(t, err)
	return data
}

func TestVersion1StaysReadable(t *testing.T) {
	t.Parallel()
	parsed, err := bundle.Parse(frozen(t))
	require.NoError(t, err)
	selection := bundle.Selection{Profiles: []string{"large"}, SecretInputs: map[string][]byte{"password": []byte("open")}}
	assert.Equal(t, map[string]any{"colour": "green", "replicas": 5.0, "auth": map[string]any{"password": "open"}}, valuesOf(t, parsed, selection, "web"))
	assert.Contains(t, renderSelected(t, parsed, selection), "name: web\ndata:\n  replicas: \"5\"\n  colour: green")
}

func TestSameInputGivesTheSameBytes(t *testing.T) {
	t.Parallel()
	elsewhere := t.TempDir()
	require.NoError(t, os.CopyFS(elsewhere, os.DirFS("testdata/shop")))
	for how, open := range map[string]func() (*bundle.Bundle, error){
		"embedded": func() (*bundle.Bundle, error) { return bundle.Load(embedded, "testdata/shop") },
		"copied and built": func() (*bundle.Bundle, error) {
			return bundle.Build(t.Context(), elsewhere, bundle.BuildOptions{CacheDir: t.TempDir()})
		},
		"parsed": func() (*bundle.Bundle, error) { return bundle.Parse(frozen(t)) },
		"saved on Windows": func() (*bundle.Bundle, error) {
			return bundle.Parse(append([]byte("\uFEFF"), bytes.ReplaceAll(frozen(t), []byte("\n"), []byte("\r\n"))...))
		},
		"with sorted keys": func() (*bundle.Bundle, error) { return bundle.Parse(resealed(t, func(map[string]any) {})) },
	} {
		opened, err := open()
		require.NoError(t, err, how)
		data, err := opened.MarshalJSON()
		require.NoError(t, err)
		assert.Equal(t, string(frozen(t)), string(data), how)
	}
}

// resealed edits the frozen file's content, and gives it the right digest.
func resealed(t *testing.T, edit func(content map[string]any)) []byte {
	t.Helper()
	var file map[string]any
	require.NoError(t, json.Unmarshal(frozen(t), &file))
	edit(file["content"].(map[string]any))
	content, err := json.Marshal(file["content"])
	require.NoError(t, err)
	file["digest"] = fmt.Sprintf("sha256:%x", sha256.Sum256(content))
	data, err := json.Marshal(file)
	require.NoError(t, err)
	return data
}

func TestNewerAndWrongFilesAreRefused(t *testing.T) {
	t.Parallel()
	first := func(parent map[string]any, list string) map[string]any {
		return parent[list].([]any)[0].(map[string]any)
	}
	withFile := func(name, text string) []byte {
		return resealed(t, func(c map[string]any) {
			chart := first(c, "charts")
			chart["files"] = append(chart["files"].([]any), map[string]any{"name": name, "data": base64.StdEncoding.EncodeToString([]byte(text))})
		})
	}
	aliases := "description: &a " + strings.Repeat("x", 100_000) + "\nkeywords: [" + strings.Repeat("*a,", 200) + "]"
	for _, row := range []struct {
		data []byte
		is   error
		text string
	}{
		{[]byte(`{"format": "skeg-bundle", "version": 2, "digest": {}}`), bundle.ErrTooNew, "it has version 2, and this one reads 1; upgrade skeg"},
		{resealed(t, func(c map[string]any) { first(c, "releases")["spec"].(map[string]any)["teleport"] = true }), bundle.ErrTooNew, "teleport"},
		{resealed(t, func(c map[string]any) { first(first(c, "charts"), "files")["name"] = "../Chart.yaml" }), bundle.ErrDamaged, "outside the chart"},
		{resealed(t, func(c map[string]any) { chart := first(c, "charts"); chart["files"] = chart["files"].([]any)[:2] }), bundle.ErrDamaged, "chart web 1.0.0: its files do not match"},
		{resealed(t, func(c map[string]any) { c["charts"] = nil }), bundle.ErrDamaged, "it lacks the chart of web"},
		{withFile("requirements.yaml", aliases), bundle.ErrDamaged, "its aliases"},
		{withFile(strings.Repeat("charts/a/", 20)+"Chart.yaml", ""), bundle.ErrDamaged, "nested more than 16 deep"},
		{withFile(strings.Repeat("x", 5000), ""), bundle.ErrDamaged, "longer than 4096"},
		{[]byte(`{"kind": "ConfigMap"}`), bundle.ErrDamaged, "it lacks the format"},
	} {
		_, err := bundle.Parse(row.data)
		assert.ErrorIs(t, err, row.is, row.text)
		assert.ErrorContains(t, err, row.text)
	}
}

func TestDamageNeverPassesUnnoticed(t *testing.T) {
	t.Parallel()
	whole, random := frozen(t), rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		at := random.IntN(len(whole) - 1)
		_, err := bundle.Parse(whole[:at])
		require.ErrorIs(t, err, bundle.ErrDamaged, "cut at %d", at)

		flipped := bytes.Clone(whole)
		flipped[at] ^= 1 << random.IntN(8)
		parsed, err := bundle.Parse(flipped)
		if errors.Is(err, bundle.ErrDamaged) || errors.Is(err, bundle.ErrTooNew) {
			continue
		}
		require.NoError(t, err)
		again, err := parsed.MarshalJSON()
		require.NoError(t, err)
		require.Equal(t, string(whole), string(again), "a flip at %d is accepted only if it means nothing", at)
	}
}
