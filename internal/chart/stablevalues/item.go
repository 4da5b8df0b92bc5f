package stablevalues

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	indexStep = regexp.MustCompile(`\[[0-9]+\]`)
	listStep  = regexp.MustCompile(`\[[^\]]*\]`)
	blankRun  = regexp.MustCompile(`\*+`)
	// ownerKey matches the keys that say whose an item of a list is.
	ownerKey = regexp.MustCompile(`(?i)^\.(name|user|user_?name|login|id|client_?id)$`)
)

// item is the fixed text of the list items or the block in which a value is.
type item struct {
	// owner is what the items are called, where they say so.
	owner, words []string
}

func (i item) and(inner item) item {
	return item{slices.Concat(i.owner, inner.owner), slices.Concat(i.words, inner.words)}
}

// excludes reports whether the two items have different owners.
func (i item) excludes(other item) bool {
	return len(i.owner) > 0 && len(i.owner) == len(other.owner) && !slices.Equal(i.owner, other.owner)
}

// within reports whether other, which may have generated words as well, has all of i's words.
func (i item) within(other item) bool {
	return !i.excludes(other) && !slices.ContainsFunc(i.words, func(word string) bool { return !slices.Contains(other.words, word) })
}

// mayOwn reports whether a deployed item can be the output's: it has no other owner, and fits no other output better.
func (l outputField) mayOwn(theirs item, itemOf func(*outputField) item) bool {
	own := itemOf(&l)
	return own.within(theirs) || !own.excludes(theirs) &&
		!slices.ContainsFunc(l.alike, func(other *outputField) bool { return itemOf(other).within(theirs) })
}

// unindexed names the field together with its like in the other items of unnamed lists.
func (d Destination) unindexed() Destination {
	d.Key = indexStep.ReplaceAllString(d.Key, "[]")
	return d
}

// itemOf describes the unnamed list items around a field. With a twin from another pass, it leaves out what is generated.
func (o *object) itemOf(field *leaf, twin *object) item {
	var found item
	for _, step := range indexStep.FindAllStringIndex(field.key, -1) {
		var owner []string
		for _, sibling := range o.leaves {
			rest, inside := strings.CutPrefix(sibling.key, field.key[:step[1]])
			if !inside || sibling == field || strings.Contains(rest, "[") {
				continue
			}
			words := wordsOf(sibling.text)
			if other := twin.leaf(sibling.key); other != nil {
				words = wordsOf(fixedText(sibling.text, other.text))
			}
			if found.words = slices.Concat(found.words, wordsOf(rest), words); owner == nil && len(words) > 0 && ownerKey.MatchString(rest) {
				owner = []string{strings.Join(words, " ")}
			}
		}
		found.owner = append(found.owner, owner...)
	}
	if flag := o.flagBefore(field); flag != "" {
		found = found.and(item{[]string{flag}, wordsOf(flag)})
	}
	return found
}

// flagBefore returns the option whose argument the field is, in a list of command-line arguments.
func (o *object) flagBefore(field *leaf) string {
	i := slices.Index(o.leaves, field)
	if i < 1 || !strings.HasSuffix(field.key, "]") || strings.HasPrefix(field.text, "-") {
		return ""
	}
	before := o.leaves[i-1]
	if o.destination(before.key).unindexed() != o.destination(field.key).unindexed() ||
		!strings.HasPrefix(before.text, "-") || strings.ContainsAny(before.text, "= ") {
		return ""
	}
	return before.text
}

// fixedText is text with its generated words and PEM blocks blanked, and all offsets kept.
func fixedText(text, other string) string {
	fixed := []byte(blankGenerated(text, other))
	for _, block := range pemBlock.FindAllStringIndex(text, -1) {
		copy(fixed[block[0]:], tokenPattern.ReplaceAllStringFunc(text[block[0]:block[1]], func(token string) string {
			return strings.Repeat("*", len(token))
		}))
	}
	return string(fixed)
}

// itemAt describes what surrounds a position in a configuration text.
func itemAt(text string, offset int) item {
	if found, ok := listItemAt(text, offset); ok {
		return found
	}
	return item{words: wordsOf(blockAround(text, offset))}
}

// listItemAt reads the text as YAML or JSON. It fails unless the position is in a list.
func listItemAt(text string, offset int) (item, bool) {
	const mark = "_skeg_mark_"
	if !strings.Contains(text, "- ") && !strings.Contains(text, "[") {
		return item{}, false
	}
	var root yaml.Node
	marked := blankRun.ReplaceAllString(text[:offset]+mark+text[offset:], "_")
	if err := yaml.Unmarshal([]byte(marked), &root); err != nil || len(root.Content) == 0 {
		return item{}, false
	}
	o := &object{byKey: map[string]*leaf{}}
	(&walker{object: o, budget: aliasBudget}).visit(root.Content[0], "", 0)
	field := only(o.leaves, func(field *leaf) bool { return strings.Contains(field.text, mark) })
	if field == nil || !listStep.MatchString(field.key) {
		return item{}, false
	}
	var named item
	for _, step := range listStep.FindAllString(indexStep.ReplaceAllString(field.key, ""), -1) {
		if words := wordsOf(step); len(words) > 0 && !strings.Contains(step, mark) {
			named = named.and(item{[]string{strings.Join(words, " ")}, words})
		}
	}
	return named.and(o.itemOf(field, nil)), true
}

// blockAround returns the lines around offset, up to an empty line, a section or a line that is indented less.
func blockAround(text string, offset int) string {
	start, end := lineAround(text, offset)
	depth := indentation(text[start:])
	belongs := func(line string) bool {
		return strings.TrimSpace(line) != "" && indentation(line) >= depth && !strings.HasPrefix(line, "[")
	}
	for start > 0 {
		from, to := lineAround(text, start-1)
		if !belongs(text[from:to]) {
			break
		}
		start = from
	}
	for end < len(text) {
		from, to := lineAround(text, end+1)
		if !belongs(text[from:to]) {
			break
		}
		end = to
	}
	return text[start:end]
}
