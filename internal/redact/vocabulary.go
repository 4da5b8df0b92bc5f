package redact

import (
	"encoding/json"
	"strings"

	"github.com/skeg-dev/skeg/plan"
)

// Vocabulary is the words of public text, such as a chart's files, in lower case. A word of a render that is not among
// them was computed or came from a secret. That is the judgement to fall back on where there is no render to compare with.
type Vocabulary map[string]struct{}

// Add takes in the words of texts.
func (v Vocabulary) Add(texts ...string) {
	for _, text := range texts {
		text = strings.ToLower(text)
		for word := range words(text) {
			if _, known := v[word.of(text)]; !known {
				v[strings.Clone(word.of(text))] = struct{}{}
			}
		}
	}
}

// AddValues takes in the words of the keys and scalars of a tree.
func (v Vocabulary) AddValues(tree any) {
	eachText(tree, "", func(_, text string, _ bool) { v.Add(text) })
}

// AddJSON takes in the words of a struct's JSON form.
func (v Vocabulary) AddJSON(value any) {
	var tree any
	if data, err := json.Marshal(value); err == nil && json.Unmarshal(data, &tree) == nil {
		v.AddValues(tree)
	}
}

// Within returns the words that text has too.
func (v Vocabulary) Within(text string) Vocabulary {
	shared := Vocabulary{}
	shared.Add(text)
	for word := range shared {
		if _, known := v[word]; !known {
			delete(shared, word)
		}
	}
	return shared
}

func (v Vocabulary) knows(word string) bool {
	word = strings.ToLower(word)
	_, known := v[word]
	isSmallNumber := len(word) <= 2 && strings.Trim(word, "0123456789") == ""
	return known || isSmallNumber || word == "true" || word == "false" || word == "null" || "("+word+")" == plan.Hidden
}

// strangers returns the words of a line that are not public. A text that is spelled out letter by letter is not either.
func (v Vocabulary) strangers(line string) (found []span) {
	const spelledOut = 5
	var letters []span
	endLetters := func() {
		if len(letters) >= spelledOut {
			found = append(found, letters...)
		}
		letters = nil
	}
	for word := range words(line) {
		if word.end-word.start == 1 {
			letters = append(letters, word)
			continue
		}
		if endLetters(); !v.knows(word.of(line)) {
			found = append(found, word)
		}
	}
	endLetters()
	return found
}
