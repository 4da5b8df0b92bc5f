package sandbox

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// Nodes is the number of nodes: enough for charts that spread three replicas by host.
	Nodes = 3
	// Provisioner makes a volume for every claim of a StorageClass that names it.
	Provisioner = "sandbox.skeg.dev/volume"
)

// seed creates the nodes and the default StorageClass.
func (s *Sandbox) seed(ctx context.Context) error {
	server, err := s.client.Discovery().ServerVersion()
	if err != nil {
		return fmt.Errorf("read the server's version: %w", err)
	}
	for i := range Nodes {
		if _, err := s.client.CoreV1().Nodes().Create(ctx, newNode(i+1, server.GitVersion), metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("create a node: %w", err)
		}
	}
	class := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{
			Name:        "standard",
			Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"},
		},
		Provisioner: Provisioner,
	}
	if _, err := s.client.StorageV1().StorageClasses().Create(ctx, class, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("create the default StorageClass: %w", err)
	}
	return nil
}

// controllersWork passes once kwok has started the nodes and the controller manager has made an account for pods.
func (s *Sandbox) controllersWork(ctx context.Context) error {
	nodes, err := s.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, node := range nodes.Items {
		if len(node.Status.Conditions) == 0 {
			return fmt.Errorf("node %s is not ready", node.Name)
		}
	}
	_, err = s.client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
	return err
}

func newNode(number int, kubeletVersion string) *corev1.Node {
	name := fmt.Sprintf("node-%d", number)
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("1000"),
		corev1.ResourceMemory:           resource.MustParse("4Ti"),
		corev1.ResourceEphemeralStorage: resource.MustParse("100Ti"),
		corev1.ResourcePods:             resource.MustParse("10000"),
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			corev1.LabelHostname:     name,
			corev1.LabelOSStable:     "linux",
			corev1.LabelArchStable:   "amd64",
			corev1.LabelTopologyZone: fmt.Sprintf("zone-%d", number),
		}},
		Status: corev1.NodeStatus{
			Capacity:    capacity,
			Allocatable: capacity,
			NodeInfo:    corev1.NodeSystemInfo{KubeletVersion: kubeletVersion, OperatingSystem: "linux", Architecture: "amd64"},
		},
	}
}
