package finding

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/plan"
)

func TestArrangeLowersOnlyWhatMayBeAllowed(t *testing.T) {
	quota, conflict := Error(QuotaExceeded, "a", "", ""), Error(OwnershipConflict, "b", "", "")
	lowered := quota
	lowered.Severity = plan.SeverityWarning
	assert.Equal(t, []plan.Finding{conflict, lowered}, Arrange([]plan.Finding{quota, conflict, quota}, []string{QuotaExceeded, OwnershipConflict}))
}
