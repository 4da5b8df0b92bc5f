package redact

import (
	"slices"
	"strings"
)

// Pieces returns err without the stretches that it has in common with one of secrets, since a policy may quote a value
// cut short. What public has too stays, and so do the plain words of a file. It suits the few secrets that an error is about.
func Pieces(err error, secrets []string, public string) error {
	if err == nil {
		return nil
	}
	message := err.Error()
	starts := map[string][]int{}
	for at := 0; at+distinctive <= len(message); at++ {
		starts[message[at:at+distinctive]] = append(starts[message[at:at+distinctive]], at)
	}
	var values, files []string
	for _, secret := range secrets {
		if strings.Contains(strings.TrimSpace(secret), "\n") {
			files = append(files, secret)
		} else {
			values = append(values, forms(secret)...)
		}
	}
	found := slices.DeleteFunc(sharedStretches(len(message), starts, files), func(s span) bool { return hasOnlyPlainWords(s.of(message)) })
	found = append(found, sharedStretches(len(message), starts, values)...)
	found = slices.DeleteFunc(found, func(s span) bool { return strings.Contains(public, strings.Trim(s.of(message), `"' :,`)) })
	return reworded(err, blank(message, found))
}

// sharedStretches returns where a message agrees with one of texts. starts says where each of its short pieces stands.
func sharedStretches(length int, starts map[string][]int, texts []string) (found []span) {
	shared := make([]bool, length)
	seen := map[string]bool{}
	for _, text := range texts {
		for at := 0; at+distinctive <= len(text); at++ {
			if piece := text[at : at+distinctive]; len(starts[piece]) > 0 && !seen[piece] {
				seen[piece] = true
				for _, start := range starts[piece] {
					shared[start] = true
				}
			}
		}
	}
	for start := range shared {
		switch last := len(found) - 1; {
		case !shared[start]:
		case last >= 0 && start < found[last].end:
			found[last].end = start + distinctive
		default:
			found = append(found, span{start, start + distinctive})
		}
	}
	return found
}

func hasOnlyPlainWords(text string) bool {
	for word := range words(text) {
		if !isPlain(word.of(text)) {
			return false
		}
	}
	return true
}
