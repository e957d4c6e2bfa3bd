package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// CheckServed asks discovery whether the kind is served now. If it is not, the
// error is a *NotInstalledError or a *NotServedError, which stands for half a second.
// A Client with no cluster serves every kind.
func (c *Client) CheckServed(ctx context.Context, gvk schema.GroupVersionKind) error {
	if c.cluster == nil {
		return nil
	}
	if known := c.kinds.get(gvk); known.recentlyMissing() {
		return known.missing
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	served, err := c.discover(ctx, gvk)
	if err != nil {
		return err
	}
	if !served.listed {
		return c.whyMissing(ctx, gvk)
	}
	c.kinds.update(gvk, func(k *knownKind) { k.missing = nil })
	return nil
}

// servedKind is what discovery says of one version of a kind.
type servedKind struct{ listed, hasStatus bool }

func (c *Client) discover(ctx context.Context, gvk schema.GroupVersionKind) (servedKind, error) {
	location := path.Join("/apis", gvk.Group, gvk.Version)
	if gvk.Group == "" {
		location = path.Join("/api", gvk.Version)
	}
	list, err := getDocument[metav1.APIResourceList](ctx, c, location)
	if err != nil {
		return servedKind{}, err
	}
	for _, resource := range list.APIResources {
		if resource.Kind == gvk.Kind && !strings.Contains(resource.Name, "/") {
			isStatus := func(r metav1.APIResource) bool { return r.Name == resource.Name+"/status" }
			return servedKind{listed: true, hasStatus: slices.ContainsFunc(list.APIResources, isStatus)}, nil
		}
	}
	return servedKind{}, nil
}

// whyMissing tells a kind that is not installed from a version that is not served.
func (c *Client) whyMissing(ctx context.Context, gvk schema.GroupVersionKind) error {
	others, err := c.otherVersions(ctx, gvk)
	if err != nil {
		return err
	}
	withdrawn, unproven := len(others) > 0, false
	if !withdrawn {
		withdrawn, err = c.crdWithholds(ctx, gvk)
		if unproven = apierrors.IsForbidden(err); err != nil && !unproven {
			return err
		}
	}
	var missing error
	c.kinds.update(gvk, func(k *knownKind) {
		if k.missingAt = time.Now(); k.missing == nil {
			k.missingSince = k.missingAt
		}
		if withdrawn {
			k.missing = &NotServedError{GVK: gvk, Served: others, RetryIn: recheckIn(k.missingSince)}
		} else {
			noMatch := meta.NoKindMatchError{GroupKind: gvk.GroupKind(), SearchedVersions: []string{gvk.Version}}
			k.missing = &NotInstalledError{NoKindMatchError: noMatch, RetryIn: recheckIn(k.missingSince), Unproven: unproven}
		}
		missing = k.missing
	})
	return missing
}

// otherVersions lists the versions besides gvk's in which the kind is served.
func (c *Client) otherVersions(ctx context.Context, gvk schema.GroupVersionKind) ([]string, error) {
	group := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{Version: "v1"}}}
	if gvk.Group != "" {
		var err error
		if group, err = getDocument[metav1.APIGroup](ctx, c, path.Join("/apis", gvk.Group)); err != nil {
			return nil, err
		}
	}
	var versions []string
	for _, other := range group.Versions {
		if other.Version == gvk.Version {
			continue
		}
		served, err := c.discover(ctx, gvk.GroupKind().WithVersion(other.Version))
		if err != nil {
			return nil, err
		}
		if served.listed {
			versions = append(versions, other.Version)
		}
	}
	return versions, nil
}

// crdWithholds reports whether the kind has a CRD that does not serve gvk's version.
// A CRD that serves no version at all is missing from discovery.
func (c *Client) crdWithholds(ctx context.Context, gvk schema.GroupVersionKind) (bool, error) {
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	if mapping := c.kinds.get(gvk).mapping; mapping != nil {
		resource = mapping.Resource
	}
	type version struct {
		Name   string
		Served bool
	}
	type definition struct{ Spec struct{ Versions []version } }
	crd, err := getDocument[definition](ctx, c, path.Join("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", resource.GroupResource().String()))
	versions := crd.Spec.Versions
	return len(versions) > 0 && !slices.Contains(versions, version{gvk.Version, true}), err
}

// getDocument returns the zero Document for a path that does not exist.
func getDocument[Document any](ctx context.Context, c *Client, location string) (Document, error) {
	var document Document
	api, err := discovery.NewDiscoveryClientForConfigAndClient(c.cluster.GetConfig(), c.cluster.GetHTTPClient())
	if err != nil {
		return document, err
	}
	body, err := api.RESTClient().Get().AbsPath(location).SetHeader("Accept", "application/json").DoRaw(ctx)
	switch {
	case apierrors.IsNotFound(err):
		return document, nil
	case err != nil:
		return document, fmt.Errorf("reading %s: %w", location, err)
	}
	return document, json.Unmarshal(body, &document)
}
