package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/deploy"
	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/batch"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease/crd"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

const operatorRelease = "skeg"

type installFlags struct {
	image       string
	files, sets []string
	timeout     time.Duration
	// legacyAPIs is nil unless the flag was given.
	legacyAPIs                    *bool
	crdsOnly, resetValues, dryRun bool
}

func (a *app) installCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "install",
		Short: "Install or upgrade the operator and its CRD",
		Long: `Install or upgrade the operator from the chart inside this program, as the release skeg in the namespace
` + engine.DefaultOperatorNamespace + ` or that of -n. An upgrade keeps the earlier values, under those that you give.
Remove it with: skeg delete skeg -n ` + engine.DefaultOperatorNamespace,
		Example: `  skeg install --image registry.example.com/skeg:v1
  skeg install --set flags.default-service-account=deployer --dry-run
  skeg install --crds-only`,
		Args: cobra.NoArgs,
	}
	var f installFlags
	flags := command.Flags()
	output := bindFormat[plan.Plan](command)
	yes := bindYes(command)
	a.bindBackupDir(command)
	flags.StringVar(&f.image, "image", "", "The operator's image, as pushed by 'make image'; required at first")
	flags.StringArrayVarP(&f.files, "values", "f", nil, "File with values for the chart; repeatable, later wins")
	flags.StringArrayVar(&f.sets, "set", nil, "Values such as flags.workers=4, or PATH=null for the chart's default; repeatable, and wins over files")
	flags.BoolVar(&f.resetValues, "reset-values", false, "Start from the chart's defaults, not from the earlier values")
	bindDryRun(command, &f.dryRun)
	flags.DurationVar(&f.timeout, "timeout", 5*time.Minute, "How long to wait for the operator's pods")
	flags.BoolVar(&f.crdsOnly, "crds-only", false, "Install or update the CRD and its admission policy, and nothing else")
	legacyAPIs := flags.Bool("legacy-apis", false, "Also serve the Flux Helm Operator's resources, and add their CRDs where they are missing")
	for _, name := range []string{"image", "values", "set", "reset-values", "dry-run", "timeout", "output", "backup-dir"} {
		command.MarkFlagsMutuallyExclusive("crds-only", name)
	}
	command.RunE = func(command *cobra.Command, _ []string) error {
		if f.crdsOnly {
			return a.installCRDs(command.Context(), *legacyAPIs, *yes)
		}
		if flags.Changed("legacy-apis") {
			f.legacyAPIs = legacyAPIs
		}
		if flags.Changed("image") && f.image == "" {
			return errors.New("--image is empty; give the operator's image, or leave the flag out to keep the installed one")
		}
		if f.timeout < time.Second {
			return errors.New("--timeout must be at least 1s")
		}
		return a.installOperator(command.Context(), f, applyOptions{output: output, yes: *yes, dryRun: f.dryRun})
	}
	return command
}

func (a *app) installCRDs(ctx context.Context, legacyAPIs, yes bool) error {
	releases, err := a.storedEngine()
	if err != nil {
		return err
	}
	var others []byte
	if legacyAPIs {
		others = legacyCRDs()
	}
	return releases.InstallCRDs(ctx, others, func(op plan.Op, id manifest.ID) error {
		return a.terminal.confirm(ctx, yes, fmt.Sprintf("This will %s %s. Go on?", op, id))
	}, func(op plan.Op, id manifest.ID) {
		a.terminal.print(id.String() + " " + map[plan.Op]string{
			plan.OpCreate: "created", plan.OpUpdate: "updated", plan.OpKeep: "is left as it is", "": "is up to date",
		}[op] + "\n")
	})
}

func legacyCRDs() (documents []byte) {
	for _, api := range fluxv1.APIs() {
		documents = fmt.Appendf(documents, "\n---\n%s", api.CRD())
	}
	return documents
}

func (a *app) installOperator(ctx context.Context, f installFlags, how applyOptions) error {
	namespace, given := a.cluster.namespace()
	if !given {
		namespace = engine.DefaultOperatorNamespace
	}
	declared, err := f.declaration(namespace)
	if err != nil {
		return err
	}
	releases, err := a.addInstallValues(ctx, declared.Object, f)
	if err != nil {
		return err
	}
	values, err := mergedValues(ctx, releases, declared)
	if err != nil {
		return err
	}
	if values["image"] == nil || values["image"] == "" {
		return errors.New("no image of the operator is published, so give --image; `make image IMAGE=registry.example.com/skeg:TAG` in a clone builds and pushes one. " +
			"To run the operator outside the cluster, use --crds-only")
	}
	if serves, _, _ := unstructured.NestedBool(values, "flags", "legacy-apis"); serves {
		declared.Chart = append(declared.Chart, &archive.BufferedFile{Name: "crds/legacy.yaml", Data: legacyCRDs()})
	}
	planned, err := a.planner(releases).Declared(ctx, []input.Release{declared}, batch.Options{})
	if err == nil && blockedByPolicyAlone(planned.Plans[0].Findings) {
		// The policy goes with the CRD, so one that has outlived it is left from an earlier operator.
		declared.Object.Spec.Adopt = v1.AdoptAny
		planned, err = a.planner(releases).Declared(ctx, []input.Release{declared}, batch.Options{})
	}
	if err != nil {
		return err
	}
	creditFlags(planned.Plans[0].Values)
	err = a.carryOut(ctx, planned, how)
	if install, set, _ := unstructured.NestedBool(values, "crds", "install"); errors.Is(err, engine.ErrBlocked) && (install || !set) {
		if owner := releases.CRDOwner(ctx, declared.Object); owner != "" {
			return fmt.Errorf("%w\nskeg's CRD belongs to %s; to leave it so, add --set crds.install=false", err, owner)
		}
	}
	return err
}

// blockedByPolicyAlone reports whether all that is in the way is another release's claim on the admission policy.
func blockedByPolicyAlone(findings []plan.Finding) (blocked bool) {
	for _, found := range findings {
		if found.Severity != plan.SeverityError {
			continue
		}
		if found.Code != finding.OwnershipConflict || !strings.HasSuffix(found.Object, "/"+crd.AdmissionPolicyName) {
			return false
		}
		blocked = true
	}
	return blocked
}

// declaration describes the operator's own release, as yet without values.
// It adopts a CRD that --crds-only made, and changes no old CRD that exists.
func (f installFlags) declaration(namespace string) (input.Release, error) {
	chart, err := chartfs.Load(deploy.Chart(), ".", &chartfs.Budget{})
	return input.Release{Chart: chart, Dir: ".", Object: &v1.HelmRelease{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: operatorRelease},
		Spec: v1.HelmReleaseSpec{
			Chart: v1.Chart{Path: operatorRelease}, CreateNamespace: true, Adopt: v1.AdoptUnowned, CRDs: v1.CRDsCreate,
			Timeout: &metav1.Duration{Duration: f.timeout},
		},
	}}, err
}
