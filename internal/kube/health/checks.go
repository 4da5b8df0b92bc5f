package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/interpreter"
	lru "github.com/hashicorp/golang-lru/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/limit"
)

const (
	// costLimit is the API server's own limit for one expression.
	costLimit      = 1_000_000
	cachedPrograms = 1024
)

var errFieldMissing = errors.New("a field that it reads is not there")

// compiler remembers programs, which depend on their text alone.
type compiler struct {
	environment *cel.Env
	programs    *lru.Cache[string, cel.Program]
}

// sharedCompiler is made on first use, so that a process without checks pays nothing for it.
var sharedCompiler = sync.OnceValues(func() (compiler, error) {
	object := cel.MapType(cel.StringType, cel.DynType)
	environment, err := cel.NewEnv(
		cel.Variable("self", object), cel.Variable("metadata", object), cel.Variable("spec", cel.DynType), cel.Variable("status", cel.DynType),
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), ext.Strings(),
	)
	programs, _ := lru.New[string, cel.Program](cachedPrograms)
	return compiler{environment: environment, programs: programs}, err
})

func compile(expression string) (cel.Program, error) {
	c, err := sharedCompiler()
	if err != nil {
		return nil, fmt.Errorf("set up CEL: %w", err)
	}
	if program, ok := c.programs.Get(expression); ok {
		return program, nil
	}
	tree, issues := c.environment.Compile(expression)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("line %d, column %d: %s", first.Location.Line(), first.Location.Column()+1,
			strings.TrimSuffix(first.Message, " (in container '')"))
	}
	if result := tree.OutputType(); !result.IsExactType(cel.BoolType) && !result.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("its result has type %s", result)
	}
	program, err := c.environment.Program(tree, cel.CostLimit(costLimit))
	if err == nil {
		c.programs.Add(expression, program)
	}
	return program, err
}

// ValidateChecks reports the first of spec.healthChecks that cannot be used. It compiles in this process and without limits.
func ValidateChecks(checks []v1.HealthCheck) error {
	if err := ValidateKinds(checks); err != nil {
		return err
	}
	_, err := Rules{}.Compile(context.Background(), checks)
	return err
}

// ValidateKinds is [ValidateChecks] without the expressions, which [Rules.Compile] checks.
func ValidateKinds(checks []v1.HealthCheck) error {
	for i, check := range checks {
		if version, err := schema.ParseGroupVersion(check.APIVersion); err != nil || version.Version == "" ||
			strings.Contains(version.Version, ".") {
			return fmt.Errorf("spec.healthChecks[%d].apiVersion: %q is not an apiVersion; write it as the objects do, such as example.com/v1", i,
				check.APIVersion)
		}
		if check.Kind == "" {
			return fmt.Errorf("spec.healthChecks[%d].kind: it is empty; name the kind of the objects", i)
		}
		if first := checkFor(checks, kindOf(check)); first < i {
			return fmt.Errorf("spec.healthChecks[%d]: spec.healthChecks[%d] is for %s too; join their expressions with &&", i, first, kindOf(check))
		}
	}
	return nil
}

// rule is one expression of a check, and the state of an object for which it is true.
type rule struct {
	field, expression string
	state             State
}

func rulesOf(check v1.HealthCheck) []rule {
	if check.Failed == "" {
		return []rule{{"ready", check.Ready, Ready}}
	}
	return []rule{{"failed", check.Failed, Failed}, {"ready", check.Ready, Ready}}
}

func kindOf(check v1.HealthCheck) schema.GroupKind {
	return manifest.CurrentGroup(schema.FromAPIVersionAndKind(check.APIVersion, check.Kind).GroupKind())
}

func checkFor(checks []v1.HealthCheck, kind schema.GroupKind) int {
	return slices.IndexFunc(checks, func(check v1.HealthCheck) bool { return kindOf(check) == kind })
}

// check judges an object by the release's rule for its kind, if there is one.
func (e Examiner) check(ctx context.Context, live *unstructured.Unstructured, now time.Time) (verdict Result, checked bool) {
	if live == nil || live.GetDeletionTimestamp() != nil {
		return Result{}, false
	}
	verdict.Object = manifest.IDOf(live)
	at := checkFor(e.Checks, verdict.Object.GroupKind())
	if at < 0 {
		return Result{}, false
	}
	verdict.State, verdict.Message = e.applyCheck(ctx, at, live)
	if verdict.State == Progressing && now.Sub(specWritten(live)) > e.Patience {
		verdict.State = Broken
	}
	return verdict, true
}

func (e Examiner) applyCheck(ctx context.Context, at int, live *unstructured.Unstructured) (state State, message string) {
	if _, reported, _ := unstructured.NestedInt64(live.Object, "status", "observedGeneration"); reported && !Observed(live) {
		return Progressing, "its controller has not seen its current spec yet"
	}
	for _, rule := range rulesOf(e.Checks[at]) {
		place := fmt.Sprintf("spec.healthChecks[%d].%s", at, rule.field)
		switch result, err := e.Rules.run(ctx, ruleJob{Expression: rule.expression, Object: live.Object}); {
		case result.FieldMissing:
			state = Progressing
			message = place + " is not true yet: " + e.quote(err.Error())
		case err != nil:
			return Broken, place + " cannot be evaluated: " + e.quote(err.Error())
		case result.Holds && rule.state == Ready:
			return Ready, ""
		case result.Holds:
			return Failed, place + " is true" + e.ownWords(live)
		default:
			state = Broken
			message = place + " is false" + e.ownWords(live)
		}
	}
	return state, message
}

// ownWords adds what an object says about not being ready.
func (e Examiner) ownWords(live *unstructured.Unstructured) string {
	if ready := Condition(live, "Ready"); ready["status"] != "True" && describe(ready) != "" {
		return "; " + e.quote(describe(ready))
	}
	return ""
}

func evaluate(program cel.Program, object map[string]any) (bool, error) {
	variables := map[string]any{"self": object}
	for _, name := range []string{"metadata", "spec", "status"} {
		if variables[name] = object[name]; variables[name] == nil {
			variables[name] = map[string]any{}
		}
	}
	result, _, err := program.Eval(variables)
	if stopped, ok := errors.AsType[interpreter.EvalCancelledError](err); ok && stopped.Cause == interpreter.CostLimitExceeded {
		return false, limit.Errorf("the rule costs more than %d of CEL's units, which is the limit; use fewer or shorter loops", costLimit)
	}
	if err != nil {
		// CEL has no types for these errors.
		if message := err.Error(); strings.HasPrefix(message, "no such key") || strings.HasPrefix(message, "index out of") {
			return false, fmt.Errorf("%w (%w)", errFieldMissing, err)
		}
		return false, err
	}
	holds, isBool := result.Value().(bool)
	if !isBool {
		return false, fmt.Errorf("its result has type %s, not bool", result.Type().TypeName())
	}
	return holds, nil
}
