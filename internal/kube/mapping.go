package kube

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// knownKinds holds what a Client has learnt from discovery.
type knownKinds struct {
	lookups singleflight.Group

	mu    sync.RWMutex
	kinds map[schema.GroupVersionKind]knownKind
}

type knownKind struct {
	mapping   *meta.RESTMapping
	hasStatus *bool
	// missing is the last NotInstalledError or NotServedError, until the kind is found.
	missing                 error
	missingSince, missingAt time.Time
}

// recentlyMissing spares the API server: every miss repeats discovery.
func (k knownKind) recentlyMissing() bool {
	return k.missing != nil && time.Since(k.missingAt) < minRecheck/2
}

func (k *knownKinds) get(gvk schema.GroupVersionKind) knownKind {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.kinds[gvk]
}

func (k *knownKinds) update(gvk schema.GroupVersionKind, change func(*knownKind)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.kinds == nil {
		k.kinds = map[schema.GroupVersionKind]knownKind{}
	}
	known := k.kinds[gvk]
	change(&known)
	k.kinds[gvk] = known
}

// mapping asks the cluster's mapper. That takes no context, so it runs on a
// goroutine of its own, which callers share and may stop waiting for.
func (c *Client) mapping(ctx context.Context, gvk schema.GroupVersionKind) (*meta.RESTMapping, error) {
	switch known := c.kinds.get(gvk); {
	case known.mapping != nil:
		return known.mapping, nil
	case known.recentlyMissing():
		return nil, known.missing
	}
	lookup := c.kinds.lookups.DoChan(gvk.String(), func() (any, error) {
		return c.cluster.GetRESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
	})
	select {
	case <-ctx.Done():
		return nil, fmt.Errorf("the API server did not answer: %w", context.Cause(ctx))
	case result := <-lookup:
		if meta.IsNoMatchError(result.Err) {
			return nil, c.whyMissing(ctx, gvk)
		} else if result.Err != nil {
			return nil, result.Err
		}
		mapping := result.Val.(*meta.RESTMapping)
		c.kinds.update(gvk, func(k *knownKind) { k.mapping, k.missing = mapping, nil })
		return mapping, nil
	}
}

// IsNamespaced reports whether objects of the kind have a namespace.
func (c *Client) IsNamespaced(ctx context.Context, gvk schema.GroupVersionKind) (bool, error) {
	if c.cluster == nil {
		namespaced, err := apiutil.IsGVKNamespaced(gvk, c.client.RESTMapper())
		if meta.IsNoMatchError(err) { // The fake client's mapper is empty unless the test supplies one.
			return !builtInClusterKinds[gvk.Kind], nil
		}
		return namespaced, err
	}
	mapping := c.kinds.get(gvk).mapping
	if mapping == nil {
		ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
		defer cancel()
		var err error
		if mapping, err = c.mapping(ctx, gvk); err != nil {
			return false, err
		}
	}
	return mapping.Scope.Name() == meta.RESTScopeNameNamespace, nil
}

var builtInClusterKinds = map[string]bool{
	"APIService": true, "ClusterRole": true, "ClusterRoleBinding": true, "CSIDriver": true, "CustomResourceDefinition": true,
	"IngressClass": true, "MutatingWebhookConfiguration": true, "Namespace": true, "Node": true, "PersistentVolume": true,
	"PriorityClass": true, "RuntimeClass": true, "StorageClass": true, "ValidatingAdmissionPolicy": true,
	"ValidatingAdmissionPolicyBinding": true, "ValidatingWebhookConfiguration": true,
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
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	served, err := c.discover(ctx, gvk)
	if err != nil {
		return false, err
	}
	if !served.listed {
		return false, errors.New("the API server's discovery does not list " + gvk.GroupKind().String() + " yet")
	}
	c.kinds.update(gvk, func(k *knownKind) { k.hasStatus = &served.hasStatus })
	return served.hasStatus, nil
}
