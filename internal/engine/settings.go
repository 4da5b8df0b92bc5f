package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

const (
	// DefaultOperatorNamespace is where the operator is looked for.
	DefaultOperatorNamespace = "skeg-system"

	settingsName    = "skeg-settings"
	settingsVersion = "1"
)

// Settings are the operator's flags that affect a plan. It publishes them so that the CLI plans alike.
type Settings struct {
	Globals               []values.Global
	SkipDependencies      bool
	DefaultServiceAccount string
	AllowedSources        []string
}

// AreDefault reports whether a CLI that cannot find the settings plans alike all the same.
func (s Settings) AreDefault() bool { return maps.Equal(s.data(), Settings{}.data()) }

func (s Settings) data() map[string]string {
	var globals strings.Builder
	for _, global := range s.Globals {
		globals.WriteString(global.String() + "\n")
	}
	return map[string]string{
		"version": settingsVersion, "global-values": globals.String(), "update-chart-deps": strconv.FormatBool(!s.SkipDependencies),
		"default-service-account": s.DefaultServiceAccount, "allow-source": strings.Join(s.AllowedSources, "\n"),
	}
}

// PublishSettings stores the settings in the operator's namespace, unless they are there already.
func (e *Engine) PublishSettings(ctx context.Context, settings Settings) error {
	configMaps := e.clients.Writer.Core.ConfigMaps(e.options.OperatorNamespace)
	current, err := configMaps.Get(ctx, settingsName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		_, err = configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: settingsName}, Data: settings.data()},
			metav1.CreateOptions{})
	case err == nil && !maps.Equal(current.Data, settings.data()):
		current.Data = settings.data()
		_, err = configMaps.Update(ctx, current, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("publish the ConfigMap %s/%s: %w", e.options.OperatorNamespace, settingsName, err)
	}
	return nil
}

// ReadSettings returns what an operator published in a namespace. With no operator, they are the defaults.
func ReadSettings(ctx context.Context, client *cluster.Client, namespace string) (Settings, error) {
	apis, err := client.Discovery.APIs(ctx)
	if err != nil {
		return Settings{}, err
	}
	published, err := client.Core.ConfigMaps(namespace).Get(ctx, settingsName, metav1.GetOptions{})
	// No operator can be running where its resource is not served.
	if apierrors.IsNotFound(err) || (apierrors.IsForbidden(err) && apis.PreferredVersion(HelmReleases().GroupKind()) == "") {
		return Settings{}, nil
	}
	var settings Settings
	if err == nil {
		settings, err = parseSettings(published.Data)
	}
	if err != nil {
		return Settings{}, fmt.Errorf("read the operator's settings in ConfigMap %s/%s: %w", namespace, settingsName, err)
	}
	return settings, nil
}

// MayReadGlobals returns an error if the cluster forbids reading a source of global values.
// Its other faults, and the Secrets that the releases read as their own accounts, are left to Resolve.
func (e *Engine) MayReadGlobals(ctx context.Context, releases []input.Release) error {
	reader := sourceReader{engine: e, client: e.home.Reader}
	readsSecrets := slices.ContainsFunc(releases, func(declared input.Release) bool {
		return declared.Object.Spec.GlobalValues != v1.GlobalValuesIgnore && e.homeAccount(declared.Object) == ""
	})
	for _, global := range e.options.Globals {
		if global.Kind == values.KindSecret && !readsSecrets {
			continue
		}
		read := reader.ConfigMap
		if global.Kind == values.KindSecret {
			read = reader.Secret
		}
		if _, err := read(ctx, e.options.OperatorNamespace, global.Name); apierrors.IsForbidden(err) {
			return fmt.Errorf("read the global values in %s: %w", global, err)
		}
	}
	return nil
}

func parseSettings(data map[string]string) (Settings, error) {
	// The operator's chart makes the ConfigMap empty.
	if len(data) == 0 {
		return Settings{}, nil
	}
	if data["version"] != settingsVersion {
		return Settings{}, fmt.Errorf("they have format %q and this skeg reads %q; use the operator's version of skeg", data["version"],
			settingsVersion)
	}
	settings := Settings{
		SkipDependencies: data["update-chart-deps"] == "false", DefaultServiceAccount: data["default-service-account"],
		AllowedSources: strings.Fields(data["allow-source"]),
	}
	for line := range strings.FieldsSeq(data["global-values"]) {
		global, err := values.ParseGlobal(line)
		if err != nil {
			return Settings{}, err
		}
		settings.Globals = append(settings.Globals, global)
	}
	return settings, nil
}
