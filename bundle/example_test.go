package bundle_test

import (
	"embed"
	"encoding/json"
	"fmt"
	"log"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/bundle"
)

//go:embed all:testdata/shop
var embedded embed.FS

func Example() {
	shop, err := bundle.Load(embedded, "testdata/shop")
	if err != nil {
		log.Fatal(err)
	}
	type webValues struct {
		Colour string `json:"colour,omitempty"`
	}
	set, err := shop.Select(bundle.Selection{
		Profiles:     []string{"large", "readonly"},
		Namespace:    "shop",
		Values:       map[string]any{"web": webValues{Colour: "red"}},
		SecretInputs: map[string][]byte{"password": []byte("from a vault")},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, release := range set.HelmReleases() {
		fmt.Println(release.Namespace, release.Name)
	}

	_, err = shop.Select(bundle.Selection{Profiles: []string{"huge"}})
	fmt.Println(err)
	// Output:
	// shop web
	// unknown profile "huge"; the bundle has large, readonly
}

// A bundle can be made in Go alone, around charts from any fs.FS.
func ExampleNew() {
	chart, err := bundle.LoadChart(embedded, "testdata/shop/charts/web")
	if err != nil {
		log.Fatal(err)
	}
	shop, err := bundle.New(bundle.Definition{
		Releases: []bundle.Release{{HelmRelease: &v1.HelmRelease{ObjectMeta: metav1.ObjectMeta{Name: "web"}}, Chart: chart}},
		Profiles: map[string]bundle.Profile{
			"large": {Releases: map[string]bundle.Override{"web": {Values: map[string]any{"replicas": 5}}}},
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, release := range shop.Definition().Releases {
		fmt.Println(release, release.Chart.Name(), release.Chart.Version())
	}
	// Output: web web 1.0.0
}

// A bundle and a selection can travel as JSON to the program that applies them. The secrets stay behind.
func ExampleBundle_MarshalJSON() {
	type request struct {
		Bundle    *bundle.Bundle
		Selection bundle.Selection
	}
	shop, err := bundle.Load(embedded, "testdata/shop")
	if err != nil {
		log.Fatal(err)
	}
	message, err := json.Marshal(request{shop, bundle.Selection{
		Profiles:     []string{"large"},
		SecretInputs: map[string][]byte{"password": []byte("from a vault")},
	}})
	if err != nil {
		log.Fatal(err)
	}

	var received request
	if err := json.Unmarshal(message, &received); err != nil {
		log.Fatal(err)
	}
	fmt.Println(received.Bundle.Definition().Releases, received.Selection.Profiles, len(received.Selection.SecretInputs))
	// Output: [web office/admin] [large] 0
}
