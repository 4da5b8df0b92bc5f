package input

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
)

// celRule is an item of x-kubernetes-validations.
type celRule struct {
	Rule            string `json:"rule"`
	Message         string `json:"message"`
	OptionalOldSelf bool   `json:"optionalOldSelf"`
}

// celEnvironment lacks Kubernetes' own functions, such as quantity and url: they would link k8s.io/apiserver
// with its metrics and feature gates. A test compiles every rule of skeg's CRDs.
var celEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("self", cel.DynType), cel.Variable("oldSelf", cel.DynType),
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), ext.Strings(), ext.Sets(), ext.Lists(), ext.TwoVarComprehensions(),
	)
})

type compiledRule struct {
	program     cel.Program
	usesOldSelf bool
}

// ruleCache compiles each rule on first use.
type ruleCache struct {
	mutex    sync.Mutex
	compiled map[string]compiledRule
}

func (c *ruleCache) compile(rule string) (compiledRule, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if compiled, known := c.compiled[rule]; known {
		return compiled, nil
	}
	environment, err := celEnvironment()
	if err != nil {
		return compiledRule{}, err
	}
	ast, issues := environment.Compile(rule)
	if err := issues.Err(); err != nil {
		return compiledRule{}, err
	}
	var compiled compiledRule
	if compiled.program, err = environment.Program(ast); err != nil {
		return compiledRule{}, err
	}
	for _, reference := range ast.NativeRep().ReferenceMap() {
		compiled.usesOldSelf = compiled.usesOldSelf || reference.Name == "oldSelf"
	}
	if c.compiled == nil {
		c.compiled = map[string]compiledRule{}
	}
	c.compiled[rule] = compiled
	return compiled, nil
}

// violations returns the message of each rule of s that value breaks when it is created. value must fit the rest of s.
func (c *ruleCache) violations(s *spec.Schema, value any) []string {
	if s.Extensions[validationsKey] == nil || value == nil {
		return nil
	}
	var rules []celRule
	if err := s.Extensions.GetObject(validationsKey, &rules); err != nil {
		return []string{fmt.Sprintf("cannot read the CRD's rules: %v", err)}
	}
	variables := map[string]any{"self": celValue(s, value), "oldSelf": types.OptionalNone}
	var messages []string
	for _, rule := range rules {
		compiled, err := c.compile(rule.Rule)
		if err != nil {
			messages = append(messages, fmt.Sprintf("cannot compile the CRD's rule %s: %v", rule.Rule, err))
			continue
		}
		if compiled.usesOldSelf && !rule.OptionalOldSelf {
			continue // Only an update can break it.
		}
		// The server also refuses a value for which a rule fails to run. CEL's error may quote the value, so it is not shown.
		if result, _, err := compiled.program.Eval(variables); err != nil || result != types.True {
			messages = append(messages, cmp.Or(rule.Message, "failed rule: "+rule.Rule))
		}
	}
	return messages
}

// celValue copies a JSON value with the types that the server gives to rules: integers, timestamps and durations.
func celValue(s *spec.Schema, value any) any {
	if s == nil {
		return value
	}
	switch v := value.(type) {
	case map[string]any:
		fields := make(map[string]any, len(v))
		for name, field := range v {
			fields[name] = celValue(fieldSchema(s, name), field)
		}
		return fields
	case []any:
		if s.Items == nil {
			return v
		}
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = celValue(s.Items.Schema, item)
		}
		return items
	case float64:
		if allowedTypes(s).Contains("integer") {
			return int64(v)
		}
	case string:
		// The format has been checked already.
		switch s.Format {
		case "date-time":
			moment, _ := strfmt.ParseDateTime(v)
			return time.Time(moment)
		case "duration":
			duration, _ := strfmt.ParseDuration(v)
			return duration
		}
	}
	return value
}
