package kube

import (
	"context"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// HasScale reports whether the kind has a scale subresource, and so can be autoscaled.
// It asks discovery each time. A Client with no cluster knows only the apps group.
func (c *Client) HasScale(ctx context.Context, gvk schema.GroupVersionKind) (bool, error) {
	if c.cluster == nil {
		return gvk.Group == "apps", nil
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	mapping, err := c.mapping(ctx, gvk)
	if err != nil {
		return false, err
	}
	root := "/apis"
	if gvk.Group == "" {
		root = "/api"
	}
	list, err := getDocument[metav1.APIResourceList](ctx, c, path.Join(root, gvk.Group, gvk.Version))
	isScale := func(r metav1.APIResource) bool { return r.Name == mapping.Resource.Resource+"/scale" }
	return slices.ContainsFunc(list.APIResources, isScale), err
}
