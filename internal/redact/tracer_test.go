package redact_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/redact"
)

func randomPieces(random *rand.Rand, most int) string {
	pieces := []string{"a", "Z", "0", "9", "é", "ж", " ", "\n", "\\", "'", `"`, ":", "=", "<", ">", "@", "key", "password", "name", "-p", "\t"}
	var text strings.Builder
	for range random.IntN(most + 1) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

func TestAStandInDiffersInEveryCharacter(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		secret := randomPieces(random, 8) + "!"
		standIn := []rune(redact.StandIns{}.Text(secret))
		require.Len(t, standIn, utf8.RuneCountInString(secret), secret)
		for i, c := range []rune(secret) {
			require.True(t, c == '\n' || !strings.EqualFold(string(c), string(standIn[i])), "%q at %d", secret, i)
		}
	}
}

func TestASecretIsTracedWhateverSurroundsIt(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 3000 {
		before, secret, after := randomPieces(random, 6), randomPieces(random, 3)+"Qx7v"+randomPieces(random, 3), randomPieces(random, 6)
		public := redact.Vocabulary{}
		public.Add(before, after, "fixed")
		render := func(value string) []redact.Document {
			return []redact.Document{{Content: map[string]any{"out": before + value + after, "open": "fixed"}}}
		}
		others := [][]redact.Document{render(redact.StandIns{}.Text(secret)), render(redact.StandIns{Keep: public}.Text(secret)), render(""), nil}
		for _, other := range others {
			tracer, secrets := &redact.Tracer{Public: public}, &redact.Redactor{}
			tracer.Compare(render(secret), other)
			secrets.Learn("render", tracer.Trace())
			field := before + secret + after
			require.True(t, secrets.Reaches("out", field), "%q against %v", field, other)
			require.NotContains(t, secrets.Text("refused: "+field), "Qx7v", "%q against %v", field, other)
			require.False(t, secrets.Reaches("open", "fixed"), field)
		}
		require.NotEmpty(t, redact.Suspects(before+" password=Qx7v "+after), "%q %q", before, after)
	}
}
