package input

import (
	"time"
	"unicode/utf8"
)

// rule restates one of the CRD's CEL rules, or returns nil. A test fails when the CRD has one that is missing here.
func rule(cel string) func(self any) bool {
	switch cel {
	case "has(self.repository) || has(self.git) || has(self.path)":
		return func(self any) bool { return count(self, "repository", "git", "path") > 0 }
	case "!has(self.repository) || !(has(self.git) || has(self.path))":
		return func(self any) bool { return count(self, "repository") == 0 || count(self, "git", "path") == 0 }
	case "has(self.repository) == has(self.name)":
		return func(self any) bool { return count(self, "repository") == count(self, "name") }
	case "has(self.repository) || !(has(self.version) || has(self.verify))":
		return func(self any) bool { return count(self, "repository") == 1 || count(self, "version", "verify") == 0 }
	case "has(self.git) || !has(self.ref)":
		return func(self any) bool { return count(self, "git") == 1 || count(self, "ref") == 0 }
	case "[has(self.secretKeyRef), has(self.configMapKeyRef), has(self.chartFileRef), has(self.fileRef)].exists_one(x, x)":
		return func(self any) bool {
			return count(self, "secretKeyRef", "configMapKeyRef", "chartFileRef", "fileRef") == 1
		}
	case "has(self.kubeConfig) == has(oldSelf.kubeConfig)":
		// Only an update can break it.
		return func(any) bool { return true }
	case "duration(self) >= duration('1s')":
		return func(self any) bool {
			text, _ := self.(string)
			d, err := time.ParseDuration(text)
			return err == nil && d >= time.Second
		}
	case "has(self.spec.releaseName) || self.metadata.name.size() <= 53":
		return func(self any) bool {
			spec, _ := pathOf("spec").Lookup(self)
			name, _ := pathOf("metadata", "name").Lookup(self)
			text, _ := name.(string)
			return count(spec, "releaseName") == 1 || utf8.RuneCountInString(text) <= 53
		}
	}
	return nil
}

// count returns how many of the fields are set.
func count(object any, fields ...string) int {
	values, _ := object.(map[string]any)
	n := 0
	for _, field := range fields {
		if values[field] != nil {
			n++
		}
	}
	return n
}
