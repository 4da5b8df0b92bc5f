package bundle

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"

	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
)

// ErrNotFullyEmbedded says that a chart lacks the files that go:embed leaves out without the prefix all:.
var ErrNotFullyEmbedded = errors.New("go:embed leaves out files whose names begin with _ or a dot, such as _helpers.tpl; write `//go:embed all:FOLDER`")

var (
	templateAction  = regexp.MustCompile(`(?s)\{\{-?\s*/\*.*?\*/\s*-?\}\}|\{\{.*?\}\}`)
	templateComment = regexp.MustCompile(`^\{\{-?\s*/\*`)
	templateDefined = regexp.MustCompile("\\b(?:define|block)\\s+[\"`]([^\"`]+)")
	templateCalled  = regexp.MustCompile(`[{(|\s](?:include|template)\s+"([^"]+)"`)
)

// checkEmbedded finds a chart or subchart that has no file beginning with _, and calls a template that nothing defines.
// Either alone is harmless: small charts have no helpers, and large ones have dead branches.
func checkEmbedded(files chartfs.Files) error {
	defined := map[string]bool{}
	for _, file := range files {
		for _, name := range templateNames(file, templateDefined) {
			defined[name] = true
		}
	}
	return checkCalls(files, "", defined)
}

func checkCalls(files chartfs.Files, folder string, defined map[string]bool) error {
	own, subcharts := files.Split()
	if !slices.ContainsFunc(own, func(file *archive.BufferedFile) bool { return strings.HasPrefix(path.Base(file.Name), "_") }) {
		for _, file := range own {
			for _, name := range templateNames(file, templateCalled) {
				// Each file is a template too, under its path.
				if !defined[name] && !strings.Contains(name, "/templates/") {
					return fmt.Errorf("%s%s calls the template %q, which no file defines: %w", folder, file.Name, name, ErrNotFullyEmbedded)
				}
			}
		}
	}
	for _, sub := range subcharts {
		if err := checkCalls(sub.Files, folder+"charts/"+sub.Folder+"/", defined); err != nil {
			return err
		}
	}
	return nil
}

func templateNames(file *archive.BufferedFile, pattern *regexp.Regexp) []string {
	if !strings.Contains("/"+file.Name, "/templates/") {
		return nil
	}
	var names []string
	for _, action := range templateAction.FindAll(file.Data, -1) {
		if templateComment.Match(action) {
			continue
		}
		for _, match := range pattern.FindAllSubmatch(action, -1) {
			names = append(names, string(match[1]))
		}
	}
	return names
}
