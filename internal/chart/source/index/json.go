package index

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
)

// jsonStream walks a document, and holds at most maxPiece bytes of it.
type jsonStream struct {
	*json.Decoder
	window *io.LimitedReader
}

func newJSONStream(r io.Reader) jsonStream {
	window := &io.LimitedReader{R: r, N: maxPiece}
	return jsonStream{json.NewDecoder(window), window}
}

func (s jsonStream) token() (json.Token, error) {
	s.window.N = maxPiece
	return s.Token()
}

// each calls visit for every member of an object or array, with the stream at the member's value.
// Any other value has no members.
func (s jsonStream) each(visit func(key string) error) error {
	open, err := s.token()
	if _, nested := open.(json.Delim); err != nil || !nested {
		return err
	}
	for s.More() {
		var key json.Token
		if open == json.Delim('{') {
			if key, err = s.token(); err != nil {
				return err
			}
		}
		name, _ := key.(string)
		s.window.N = maxPiece
		if err := visit(name); err != nil {
			return err
		}
	}
	_, err = s.token()
	return err
}

func (s jsonStream) skip(string) error { return s.Decode(&json.RawMessage{}) }

func scanJSON(r io.Reader, found func(name string, start, end int64) error) error {
	s := newJSONStream(r)
	listed := false
	err := s.each(func(key string) error {
		if key != "entries" {
			return s.skip(key)
		}
		listed = true
		return s.each(func(name string) error {
			start := s.InputOffset()
			if err := s.each(s.skip); err != nil {
				return err
			}
			return found(name, start, s.InputOffset())
		})
	})
	if !errors.Is(err, errTooMany) && (err != nil || !listed) {
		return errNotIndex
	}
	return err
}

func parseJSON(r io.Reader, _ string, found func(Entry)) error {
	// A section begins after its key, at the colon.
	s := newJSONStream(io.MultiReader(strings.NewReader(`{""`), r, strings.NewReader("}")))
	return s.each(func(string) error {
		return s.each(func(string) error {
			var raw json.RawMessage
			if err := s.Decode(&raw); err != nil {
				return err
			}
			if e := (Entry{}); json.Unmarshal(raw, &e) == nil {
				found(e)
			}
			return nil
		})
	})
}
