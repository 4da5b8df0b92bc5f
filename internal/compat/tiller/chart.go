package tiller

import (
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/anypb"
	hapichart "k8s.io/helm/pkg/proto/hapi/chart"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
)

// chartMessage does the helm 2 client's share of an install: Tiller renders every subchart that it is sent,
// and knows nothing of conditions, aliases and imported values.
func chartMessage(files chartfs.Files, values map[string]any) (*hapichart.Chart, *hapichart.Config, error) {
	config, err := encodeValues(values)
	if err != nil {
		return nil, nil, err
	}
	chart, err := loadChart(files)
	if err != nil {
		return nil, nil, fmt.Errorf("load the chart for Tiller: %w", err)
	}
	// Parsed again, so that conditions see the types that Tiller will.
	given, err := parseValues(config)
	if err == nil {
		err = selectSubcharts(chart, given, "")
	}
	if err == nil {
		err = importValues(chart)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("prepare chart %s for Tiller: %w", chart.Metadata.Name, err)
	}
	return chart, config, nil
}

func loadChart(files chartfs.Files) (*hapichart.Chart, error) {
	own, subcharts := files.Split()
	chart := &hapichart.Chart{}
	for _, file := range own {
		switch {
		case file.Name == "Chart.yaml":
			chart.Metadata = &hapichart.Metadata{}
			if err := yaml.Unmarshal(file.Data, chart.Metadata); err != nil {
				return nil, fmt.Errorf("read Chart.yaml: %w", err)
			}
		case file.Name == "values.yaml":
			chart.Values = &hapichart.Config{Raw: string(file.Data)}
		case strings.HasPrefix(file.Name, "templates/"):
			chart.Templates = append(chart.Templates, &hapichart.Template{Name: file.Name, Data: file.Data})
		default:
			chart.Files = append(chart.Files, &anypb.Any{TypeUrl: file.Name, Value: file.Data})
		}
	}
	if chart.Metadata.GetName() == "" {
		return nil, errors.New("there is no Chart.yaml with a name, so this is not a chart")
	}
	if version := chart.Metadata.ApiVersion; version != "" && version != "v1" {
		return nil, fmt.Errorf("chart %s has apiVersion %s in Chart.yaml, and Helm 2 takes only v1; use an older version of the chart, or move the release to Helm 3 with `skeg migrate` and helmVersion: v3",
			chart.Metadata.Name, version)
	}
	for _, sub := range subcharts {
		loaded, err := loadChart(sub.Files)
		if err != nil {
			return nil, fmt.Errorf("charts/%s: %w", sub.Folder, err)
		}
		chart.Dependencies = append(chart.Dependencies, loaded)
	}
	return chart, nil
}
