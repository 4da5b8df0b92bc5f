package health

import (
	"context"
	"errors"
	"fmt"

	lru "github.com/hashicorp/golang-lru/v2"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/isolate"
	"github.com/skeg-dev/skeg/internal/limit"
)

const rememberedRules = 4096

// Rules runs the expressions of one release's checks. CEL counts a step's cost only after taking it, and does not count
// compiling at all, so one short expression can take any time or memory. The zero value runs them in this process.
type Rules struct {
	Runner isolate.Runner
	// Memory may be nil.
	Memory *RuleMemory
	// Owner names the declaration for which an expression that passed a limit is not run again.
	Owner string
}

// RuleMemory knows which expressions compile, and which passed a limit. It is safe for concurrent use.
type RuleMemory struct{ known *lru.Cache[ruleKey, error] }

// NewRuleMemory returns an empty memory.
func NewRuleMemory() *RuleMemory {
	known, _ := lru.New[ruleKey, error](rememberedRules)
	return &RuleMemory{known: known}
}

// ruleKey has no owner for an expression that compiles.
type ruleKey struct{ owner, expression string }

func (m *RuleMemory) recall(key ruleKey) (known bool, err error) {
	if m == nil {
		return false, nil
	}
	err, known = m.known.Get(key)
	return known, err
}

func (m *RuleMemory) note(key ruleKey, err error) {
	if m != nil {
		m.known.Add(key, err)
	}
}

// ruleJob evaluates an expression, or without an object only compiles it.
type ruleJob struct {
	Expression string
	Object     map[string]any
}

type ruleResult struct {
	Holds bool
	// Invalid says that the error is one of compiling, and FieldMissing that the object may yet get the field.
	Invalid, FieldMissing bool
}

// RuleTask is what a child process must serve for [Rules].
func RuleTask() isolate.Served { return isolate.Plain(runRule) }

func runRule(job ruleJob) (result ruleResult, err error) {
	program, err := compile(job.Expression)
	if err != nil || job.Object == nil {
		return ruleResult{Invalid: err != nil}, err
	}
	result.Holds, err = evaluate(program, job.Object)
	result.FieldMissing = errors.Is(err, errFieldMissing)
	return result, err
}

func (r Rules) run(ctx context.Context, job ruleJob) (ruleResult, error) {
	if _, err := r.Memory.recall(ruleKey{r.Owner, job.Expression}); err != nil {
		return ruleResult{}, err
	}
	if compiles, _ := r.Memory.recall(ruleKey{expression: job.Expression}); compiles && job.Object == nil {
		return ruleResult{}, nil
	}
	result, err := isolate.Plain(runRule).Do(ctx, r.Runner, "the rule", job)
	if errors.Is(err, limit.ErrExceeded) {
		r.Memory.note(ruleKey{r.Owner, job.Expression}, err)
	} else if err == nil {
		r.Memory.note(ruleKey{expression: job.Expression}, nil)
	}
	return result, err
}

// Compile reports the first expression that is wrong, or that has passed a limit. Only a failure to find out is not invalid.
func (r Rules) Compile(ctx context.Context, checks []v1.HealthCheck) (invalid bool, err error) {
	for i, check := range checks {
		for _, rule := range rulesOf(check) {
			switch result, err := r.run(ctx, ruleJob{Expression: rule.expression}); {
			case result.Invalid:
				return true, fmt.Errorf("spec.healthChecks[%d].%s: %w; write a CEL expression over self, metadata, spec and status that is true or false", i, rule.field, err)
			case err != nil:
				return errors.Is(err, limit.ErrExceeded), fmt.Errorf("spec.healthChecks[%d].%s: %w", i, rule.field, err)
			}
		}
	}
	return false, nil
}
