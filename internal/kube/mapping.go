package kube

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// knownKinds holds what a Client has learnt from discovery.
type knownKinds struct {
	lookups singleflight.Group

	mu    sync.RWMutex
	kinds map[schema.GroupVersionKind]knownKind
}

// knownKind is what is known of one kind. A nil field has not been learnt yet.
type knownKind struct {
	mapping   *meta.RESTMapping
	hasStatus *bool
	// missing is the last NotInstalledError or NotServedError, until the kind is found.
	missing                 error
	missingSince, missingAt time.Time
}

// recentlyMissing reports whether the kind was found missing so recently that the error can be reused. That spares
// the API server, since every miss repeats discovery.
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

// mapping returns the kind's REST mapping, which it asks the cluster's mapper for once. The mapper takes no
// context, so it runs on a goroutine of its own, which callers share and may stop waiting for.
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
			return nil, c.explainMissing(ctx, gvk, result.Err)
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
			return !isBuiltIn(gvk.Group) || !slices.Contains(builtInClusterKinds, gvk.Kind), nil
		}
		return namespaced, err
	}
	mapping := c.kinds.get(gvk).mapping
	if mapping == nil {
		ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
		defer cancel()
		var err error
		mapping, err = c.mapping(ctx, gvk)
		if err != nil {
			return false, err
		}
	}
	return mapping.Scope.Name() == meta.RESTScopeNameNamespace, nil
}

// builtInClusterKinds are the built-in kinds that have no namespace, for a client with an empty mapper.
// apimachinery's testrestmapper will not do: it takes IngressClass, RuntimeClass, CSIDriver and the admission
// policies for namespaced.
var builtInClusterKinds = []string{
	"APIService", "CertificateSigningRequest", "ClusterRole", "ClusterRoleBinding", "CSIDriver", "CSINode",
	"CustomResourceDefinition", "DeviceClass", "FlowSchema", "IngressClass", "MutatingAdmissionPolicy",
	"MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration", "Namespace", "Node", "PersistentVolume",
	"PriorityClass", "PriorityLevelConfiguration", "RuntimeClass", "StorageClass", "ValidatingAdmissionPolicy",
	"ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration", "VolumeAttachment", "VolumeAttributesClass",
}
