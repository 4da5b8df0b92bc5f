package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheOldProgramsNameBringsItsDefaults(t *testing.T) {
	assert.Equal(t, []string{"operator", "--legacy-apis", "--workers=2", "--workers=4"}, arguments([]string{"/usr/local/bin/helm-operator", "--workers=4"}))
	assert.Equal(t, []string{"operator"}, arguments([]string{"skeg", "operator"}))
}
