package render

import (
	"fmt"
	"text/template"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"sigs.k8s.io/yaml"
)

// tillerTime is Helm 2's .Release.Time, a protobuf timestamp.
type tillerTime struct {
	Seconds int64 `json:"seconds,omitempty"`
	Nanos   int32 `json:"nanos,omitempty"`
}

// String is protobuf's text form, with the space at its end.
func (t tillerTime) String() string {
	if t.Nanos == 0 {
		return fmt.Sprintf("seconds:%d ", t.Seconds)
	}
	return fmt.Sprintf("seconds:%d nanos:%d ", t.Seconds, t.Nanos)
}

type tillerCapabilities struct {
	*common.Capabilities

	TillerVersion struct{ SemVer string }
}

// keepTillersObjects gives a release that came from Tiller the built-in objects that it had there.
// Charts put .Release.Service in selectors, which cannot change.
func (t *templates) keepTillersObjects(top common.Values) {
	release, ok := top["Release"].(map[string]any)
	if !ok || t.release.TillerTime == 0 {
		return
	}
	at := time.Unix(0, t.release.TillerTime)
	release["Service"] = "Tiller"
	release["Time"] = tillerTime{Seconds: at.Unix(), Nanos: int32(at.Nanosecond())}
	capabilities := &tillerCapabilities{Capabilities: t.capabilities}
	capabilities.TillerVersion.SemVer = "v2.17.0"
	top["Capabilities"] = capabilities
}

// keepTillersFuncs keeps the newline at the end of Helm 2's toYaml, without which checksums change and pods restart.
// A chart of a later apiVersion was never rendered that way.
func (t *templates) keepTillersFuncs(funcs template.FuncMap) {
	if t.release.TillerTime == 0 || t.chart.Metadata.APIVersion != chart.APIVersionV1 {
		return
	}
	funcs["toYaml"] = func(value any) string {
		text, _ := yaml.Marshal(value) // Helm prints nothing for what cannot be encoded.
		return string(text)
	}
}
