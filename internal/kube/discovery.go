package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CheckServed asks discovery whether the kind is served now. A *NotInstalledError or a *NotServedError says that
// it is not, and is cached for half a second. Any other error says nothing of the kind. A Client with no cluster
// serves every kind.
func (c *Client) CheckServed(ctx context.Context, gvk schema.GroupVersionKind) error {
	if c.cluster == nil {
		return nil
	}
	if known := c.kinds.get(gvk); known.recentlyMissing() {
		return known.missing
	}
	served, err := c.discover(ctx, gvk)
	if err != nil {
		return err
	}
	if !served.kind {
		return c.whyMissing(ctx, gvk, served)
	}
	c.kinds.update(gvk, func(k *knownKind) { k.missing = nil })
	return nil
}

// FindsNoVersion reports whether the client's own mapper, and a request through it, find no version of the kind. The
// mapper alone proves nothing: the fake client's is empty, yet that client serves every kind.
func (c *Client) FindsNoVersion(ctx context.Context, gvk schema.GroupVersionKind) bool {
	if _, err := c.client.RESTMapper().RESTMapping(gvk.GroupKind()); !meta.IsNoMatchError(err) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	err := c.client.Get(ctx, client.ObjectKey{Name: "any"}, WithKind(&unstructured.Unstructured{}, gvk))
	return meta.IsNoMatchError(err)
}

// HasStatus reports whether the kind has a status subresource. obj is an object of
// the kind that exists. Discovery needs no RBAC, unlike the subresource or the CRD.
func (c *Client) HasStatus(ctx context.Context, gvk schema.GroupVersionKind, obj client.Object) (bool, error) {
	if known := c.kinds.get(gvk).hasStatus; known != nil {
		return *known, nil
	}
	if c.cluster == nil {
		err := c.client.SubResource("status").Get(ctx, obj.DeepCopyObject().(client.Object), Blank(obj))
		return !apierrors.IsNotFound(err), nil
	}
	hasStatus, err := c.hasSubresource(ctx, gvk, "status")
	if err == nil {
		c.kinds.update(gvk, func(k *knownKind) { k.hasStatus = &hasStatus })
	}
	return hasStatus, err
}

// HasScale reports whether the kind has a scale subresource, and so can be autoscaled.
// It asks discovery each time. A Client with no cluster knows only the apps group.
func (c *Client) HasScale(ctx context.Context, gvk schema.GroupVersionKind) (bool, error) {
	if c.cluster == nil {
		return gvk.Group == "apps", nil
	}
	return c.hasSubresource(ctx, gvk, "scale")
}

func (c *Client) hasSubresource(ctx context.Context, gvk schema.GroupVersionKind, name string) (bool, error) {
	served, err := c.discover(ctx, gvk)
	if err == nil && !served.kind {
		err = errors.New("the API server's discovery does not list " + gvk.GroupKind().String() + " yet")
	}
	return slices.Contains(served.subresources, name), err
}

// discovered is what discovery lists of one version of a kind.
type discovered struct {
	// groupVersion is set if any resource of the group and version is listed, and kind if this one is.
	groupVersion, kind bool
	subresources       []string
}

// discover reads what the API server lists for the kind's group and version, past every cache.
func (c *Client) discover(ctx context.Context, gvk schema.GroupVersionKind) (discovered, error) {
	location := path.Join("/apis", gvk.Group, gvk.Version)
	if gvk.Group == "" {
		location = path.Join("/api", gvk.Version)
	}
	list, err := getDocument[metav1.APIResourceList](ctx, c, location)
	found := discovered{groupVersion: len(list.APIResources) > 0}
	at := slices.IndexFunc(list.APIResources, func(r metav1.APIResource) bool {
		return r.Kind == gvk.Kind && !strings.Contains(r.Name, "/")
	})
	if at < 0 {
		return found, err
	}
	found.kind = true
	for _, resource := range list.APIResources {
		if name, ok := strings.CutPrefix(resource.Name, list.APIResources[at].Name+"/"); ok {
			found.subresources = append(found.subresources, name)
		}
	}
	return found, err
}

// otherVersions lists the versions besides gvk's in which the kind is served.
func (c *Client) otherVersions(ctx context.Context, gvk schema.GroupVersionKind) ([]string, error) {
	var versions []string
	if c.cluster == nil {
		mappings, _ := c.client.RESTMapper().RESTMappings(gvk.GroupKind())
		for _, mapping := range mappings {
			if version := mapping.GroupVersionKind.Version; version != gvk.Version {
				versions = append(versions, version)
			}
		}
		return versions, nil
	}
	group := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{Version: "v1"}}}
	if gvk.Group != "" {
		var err error
		group, err = getDocument[metav1.APIGroup](ctx, c, path.Join("/apis", gvk.Group))
		if err != nil {
			return nil, err
		}
	}
	for _, other := range group.Versions {
		if other.Version == gvk.Version {
			continue
		}
		served, err := c.discover(ctx, gvk.GroupKind().WithVersion(other.Version))
		if err != nil {
			return nil, err
		}
		if served.kind {
			versions = append(versions, other.Version)
		}
	}
	return versions, nil
}

// getDocument reads and decodes one discovery document. A path that does not exist gives the zero Document.
func getDocument[Document any](ctx context.Context, c *Client, location string) (Document, error) {
	var document Document
	api, err := discovery.NewDiscoveryClientForConfigAndClient(c.cluster.GetConfig(), c.cluster.GetHTTPClient())
	if err != nil {
		return document, err
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	body, err := api.RESTClient().Get().AbsPath(location).SetHeader("Accept", "application/json").DoRaw(ctx)
	switch {
	case apierrors.IsNotFound(err):
		return document, nil
	case err != nil:
		return document, fmt.Errorf("reading %s: %w", location, err)
	}
	err = json.Unmarshal(body, &document)
	return document, err
}
