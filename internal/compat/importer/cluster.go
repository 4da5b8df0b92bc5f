package importer

import v1 "github.com/skeg-dev/skeg/api/v1"

func (d *draft) useCluster(secret, key string) {
	d.spec.KubeConfig = &v1.KubeConfig{SecretRef: v1.KubeConfigReference{Name: secret, Key: key}}
}

// needCluster refers to a kubeconfig that the user must supply, so that the release cannot land in the wrong cluster.
func (d *draft) needCluster(field string) {
	d.useCluster(d.ownName("cluster"), "")
	d.lose(field, "the release is in another cluster; put a kubeconfig for it in the Secret %s, under the key value", d.ownName("cluster"))
}
