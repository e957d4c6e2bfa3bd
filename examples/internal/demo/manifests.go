package demo

import (
	"errors"
	"fmt"
	"io/fs"
	"path"

	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// manifests are what controller-gen made of an example's markers.
type manifests struct {
	crds []*apiextensionsv1.CustomResourceDefinition
	role rbacv1.ClusterRole
}

func readManifests(files fs.FS) (manifests, error) {
	var m manifests
	names, err := fs.Glob(files, "config/*.yaml")
	if err != nil {
		return m, err
	}
	for _, name := range names {
		data, err := fs.ReadFile(files, name)
		if err != nil {
			return m, err
		}
		if path.Base(name) == "role.yaml" {
			err = yaml.UnmarshalStrict(data, &m.role)
		} else {
			crd := &apiextensionsv1.CustomResourceDefinition{}
			m.crds, err = append(m.crds, crd), yaml.UnmarshalStrict(data, crd)
		}
		if err != nil {
			return m, fmt.Errorf("reading %s: %w", name, err)
		}
	}
	if len(m.crds) == 0 || len(m.role.Rules) == 0 {
		return m, errors.New("config/ lacks a CRD or role.yaml: run hack/generate.sh")
	}
	return m, nil
}
