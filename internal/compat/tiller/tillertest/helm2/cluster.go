package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/ghodss/yaml"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/helm/pkg/chartutil"
	hapiversion "k8s.io/helm/pkg/proto/hapi/version"
	"k8s.io/helm/pkg/releaseutil"
)

// cluster writes as Tiller does: creates and two-way patches, with no mark of ownership.
type cluster struct{ client rest.Interface }

type object struct {
	metav1.TypeMeta
	Metadata struct {
		Name, Namespace string
		Annotations     map[string]string
	}

	collection string
	body       []byte
}

func (o object) path() string         { return path.Join(o.collection, o.Metadata.Name) }
func (o object) is(other object) bool { return o.path() == other.path() }

// state is what waiting needs of a live object.
type state struct {
	Kind     string
	Metadata struct{ Generation int }
	Spec     struct{ Replicas int }
	Status   struct {
		ObservedGeneration, Replicas, UpdatedReplicas, ReadyReplicas int
		Phase                                                        string
		Conditions                                                   []struct{ Type, Status string }
	}
}

func (s *state) holds(condition string) bool {
	return slices.Contains(s.Status.Conditions, struct{ Type, Status string }{condition, "True"})
}

func (c cluster) read(at string, into any) error {
	result := c.client.Get().AbsPath(at).Do()
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, into)
}

func (c cluster) capabilities() (*chartutil.Capabilities, error) {
	capabilities := &chartutil.Capabilities{TillerVersion: &hapiversion.Version{SemVer: tillerVersion}}
	var groups metav1.APIGroupList
	err := errors.Join(c.read("/version", &capabilities.KubeVersion), c.read("/apis", &groups))
	versions := append(metav1.ExtractGroupVersions(&groups), "v1")
	for _, version := range slices.Clone(versions) {
		if group, _, _ := strings.Cut(version, "/"); scheme.Scheme.IsGroupRegistered(group) {
			var served metav1.APIResourceList
			err = errors.Join(err, c.read(root(version), &served))
			for _, resource := range served.APIResources {
				versions = append(versions, version+"/"+resource.Kind)
			}
		}
	}
	capabilities.APIVersions = chartutil.NewVersionSet(versions...)
	return capabilities, err
}

func root(apiVersion string) string {
	if apiVersion == "v1" {
		return "/api/v1"
	}
	return "/apis/" + apiVersion
}

func (c cluster) parse(namespace, manifest string) (objects []object, err error) {
	documents := releaseutil.SplitManifests(manifest)
	for i := range len(documents) {
		var o object
		if o.body, err = yaml.YAMLToJSON([]byte(documents[fmt.Sprintf("manifest-%d", i)])); err == nil {
			err = json.Unmarshal(o.body, &o)
		}
		if err != nil {
			return nil, err
		}
		if o.Kind == "" {
			continue
		}
		var served metav1.APIResourceList
		if err := c.read(root(o.APIVersion), &served); err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		at := slices.IndexFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Kind == o.Kind && !strings.Contains(r.Name, "/") })
		if at < 0 {
			return nil, fmt.Errorf("no matches for kind %q in version %q", o.Kind, o.APIVersion)
		}
		o.collection = root(o.APIVersion)
		if served.APIResources[at].Namespaced {
			o.Metadata.Namespace = cmp.Or(o.Metadata.Namespace, namespace)
			o.collection += "/namespaces/" + o.Metadata.Namespace
		}
		o.collection += "/" + served.APIResources[at].Name
		objects = append(objects, o)
	}
	return objects, nil
}

func (c cluster) get(o object) (*state, error) {
	live := &state{}
	if err := c.read(o.path(), live); err != nil {
		return nil, err
	}
	return live, nil
}

func (c cluster) create(o object) error {
	return c.client.Post().AbsPath(o.collection).SetHeader("Content-Type", "application/json").Body(o.body).Do().Error()
}

func (c cluster) patch(old, wanted object) (changed bool, err error) {
	var patch []byte
	kind := types.StrategicMergePatchType
	typed, err := scheme.Scheme.New(wanted.GroupVersionKind())
	if err == nil {
		patch, err = strategicpatch.CreateTwoWayMergePatch(old.body, wanted.body, typed)
	} else {
		kind = types.MergePatchType
		patch, err = jsonmergepatch.CreateThreeWayJSONMergePatch(old.body, wanted.body, old.body)
	}
	if err != nil || string(patch) == "{}" {
		return false, err
	}
	return true, c.client.Patch(kind).AbsPath(wanted.path()).Body(patch).Do().Error()
}

func (c cluster) delete(o object) error {
	err := c.client.Delete().AbsPath(o.path()).Param("propagationPolicy", "Background").Do().Error()
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (c cluster) deletePods(of object) error {
	var workload struct {
		Spec struct {
			Selector struct{ MatchLabels labels.Set }
		}
	}
	if err := json.Unmarshal(of.body, &workload); err != nil || len(workload.Spec.Selector.MatchLabels) == 0 {
		return nil // It is no workload.
	}
	return c.client.Delete().Namespace(of.Metadata.Namespace).Resource("pods").
		Param("labelSelector", workload.Spec.Selector.MatchLabels.String()).Do().Error()
}
