package deploy_test

import (
	"fmt"
	"log"

	"github.com/skeg-dev/skeg/bundle"
	"github.com/skeg-dev/skeg/deploy"
)

// An installer loads the operator's chart as it would any other, for a release of its bundle.
func ExampleChart() {
	chart, err := bundle.LoadChart(deploy.Chart(), ".")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(chart.Name())
	// Output: skeg
}
