package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
)

var sequenceSeeds = flag.Int("sequence-seeds", 6, "how many random sequences TestRandomSequencesLoseNothing runs")

// shape is one version of a chart with a database, its password and a claim of the chart's own.
type shape struct {
	secret, key, file, database, whenDeleted, uploads string
	lookup, enabled                                   bool
	note                                              int
}

func (s shape) files() files {
	content := files{"templates/note.yaml": configMapYAML("note", fmt.Sprintf(`note: "%d"`, s.note)), "templates/uploads.yaml": claimYAML(s.uploads)}
	if !s.enabled {
		return content
	}
	content["templates/database.yaml"] = databaseYAML(s.database, s.secret, s.key, s.whenDeleted)
	content["templates/"+s.file+".yaml"] = passwordSecretYAML(s.secret, s.key)
	if s.lookup {
		content["templates/"+s.file+".yaml"] = lookedUpSecretYAML(s.secret, s.key)
	}
	return content
}

// volume is what the test knows of a claim. As a real database does, it takes the password that it first meets.
type volume struct {
	uid      types.UID
	password string
}

// sequence is a release that is changed at random, and what must stay true of it.
type sequence struct {
	*harness
	random *rand.Rand
	// declared is the last shape that was applied.
	declared  shape
	installed bool
	volumes   map[string]volume
	story     []string
}

func TestRandomSequencesLoseNothing(t *testing.T) {
	t.Parallel()
	const steps = 14
	for seed := range uint64(*sequenceSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			s := &sequence{harness: newHarness(t), random: rand.New(rand.NewPCG(seed, 1)), volumes: map[string]volume{}}
			t.Cleanup(func() { t.Log(strings.Join(s.story, "\n")) })
			s.declared = shape{secret: "a", key: "a", file: "a", database: "a", uploads: "a", whenDeleted: "Retain", lookup: seed%2 == 1, enabled: true}
			s.deploy("install", s.declared).ok()
			s.check()
			for range steps {
				s.step()
				s.check()
			}
		})
	}
}

func (s *sequence) step() {
	next := s.declared
	next.note++
	other := func(name string) string { return string('a' + (name[0]-'a'+1+byte(s.random.IntN(2)))%3) }
	switch choice := s.random.IntN(13); {
	case !s.installed && choice > 3:
		s.deploy("reinstall", next)
	case choice == 0:
		next.secret = other(next.secret)
		s.deploy("rename the Secret", next)
	case choice == 1:
		next.secret, next.file = other(next.secret), other(next.file)
		s.deploy("rename the Secret and its template", next)
	case choice == 2:
		next.key = other(next.key)
		s.deploy("rename the key", next)
	case choice == 3:
		next.database = other(next.database)
		s.deploy("rename the database", next)
	case choice == 4:
		next.uploads = other(next.uploads)
		s.deploy("rename the claim", next)
	case choice == 5:
		next.enabled = !next.enabled
		s.deploy("turn the database on or off", next)
	case choice == 6:
		next.whenDeleted = map[string]string{"Retain": "Delete", "Delete": "Retain"}[next.whenDeleted]
		s.deploy("change the retention", next)
	case choice == 7:
		s.deploy("upgrade", next)
	case choice == 8:
		s.rotate()
	case choice < 11:
		records := s.records("db")
		s.run("roll back", "rollback", "db", strconv.Itoa(records[s.random.IntN(len(records))].Revision))
	default:
		s.uninstall()
	}
}

// run requires that a command succeeds, or is blocked before it makes a revision.
func (s *sequence) run(what string, args ...string) result {
	before := s.statuses("db")
	ran := s.skeg(args...)
	s.story = append(s.story, fmt.Sprintf("%s %v: exit %d", what, args[:min(1, len(args))], ran.code))
	if ran.code != 0 {
		s.story = append(s.story, ran.output())
		ran.fails("blocked")
		require.Equal(s.t, before, s.statuses("db"))
	}
	return ran
}

func (s *sequence) deploy(what string, next shape) result {
	file := s.writeRelease("db", localChart(s.writeChart("db", "1.0.0", next.files())))
	ran := s.run(fmt.Sprintf("%s %+v", what, next), "apply", "-f", file)
	if ran.code == 0 {
		s.declared, s.installed = next, true
	}
	// A guard that blocked everything would lose nothing either.
	unchanged := next
	unchanged.note = s.declared.note
	if rolledBack := slices.ContainsFunc(s.story, func(line string) bool { return strings.HasPrefix(line, "roll back") }); unchanged == s.declared && !rolledBack {
		ran.ok()
	}
	return ran
}

// rotate is consent to a new password, which the test then gives to the database as an administrator would.
func (s *sequence) rotate() {
	if !s.declared.enabled || s.declared.lookup {
		return
	}
	file := s.writeRelease("db", localChart(s.writeChart("db", "1.0.0", s.declared.files())))
	if s.run("rotate", "rotate", "-f", file).code == 0 {
		for name, known := range s.volumes {
			s.volumes[name] = volume{uid: known.uid}
		}
	}
}

// uninstall is consent to lose the claims that the release declares, and those that it has told Kubernetes to delete with their owner.
func (s *sequence) uninstall() {
	records := s.records("db")
	var doomed []string
	for _, claim := range s.list("PersistentVolumeClaim", "") {
		if strings.Contains(records[len(records)-1].Manifest, claimYAML(claim.GetName())) || len(claim.GetOwnerReferences()) > 0 {
			doomed = append(doomed, claim.GetName())
		}
	}
	s.run("uninstall", "delete", "db").ok()
	s.installed = false
	for _, name := range doomed {
		s.waitUntilGone("PersistentVolumeClaim", name)
		delete(s.volumes, name)
	}
}

func (s *sequence) check() {
	passwords, owners := map[string]string{}, map[types.UID]bool{}
	for _, database := range s.list("StatefulSet", "") {
		from := func(name string) string {
			return field(&database, "spec", "template", "spec", "containers", "0", "env", "0", "valueFrom", "secretKeyRef", name)
		}
		claim := "data-" + database.GetName() + "-0"
		owners[database.GetUID()] = true
		// One that a rollback has kept for the sake of its claims may be left without its Secret.
		if s.exists("Secret", from("name")) {
			passwords[claim] = s.secretValue(from("name"), from("key"))
		}
		// The controller brings the claim's owners in line with the policy a moment after the write.
		owned := field(&database, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete"
		s.waitFor("the owners of "+claim, func() bool { return (len(s.get("PersistentVolumeClaim", claim).GetOwnerReferences()) > 0) == owned })
	}
	for _, claim := range s.list("PersistentVolumeClaim", "") {
		if _, known := s.volumes[claim.GetName()]; !known {
			s.volumes[claim.GetName()] = volume{uid: claim.GetUID()}
		}
	}
	for name, known := range s.volumes {
		claim := s.get("PersistentVolumeClaim", name)
		require.Equal(s.t, known.uid, claim.GetUID(), "claim %s was made anew", name)
		require.Nil(s.t, claim.GetDeletionTimestamp(), "claim %s is being deleted", name)
		for _, owner := range claim.GetOwnerReferences() {
			require.True(s.t, owners[owner.UID], "claim %s is left to the garbage collector", name)
		}
		if password := passwords[name]; password != "" {
			known.password = cmp.Or(known.password, password)
			s.volumes[name] = known
			require.Equal(s.t, known.password, password, "the password changed under claim %s", name)
		}
	}
}
