package kube

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// scope is a part of a kind that RBAC can grant. The zero value is the whole.
type scope struct {
	namespace, name string
	// likelyNamespace is where to try access for a read across all namespaces.
	likelyNamespace string
}

// widestFirst lists the scopes that hold s.
func (s scope) widestFirst() []scope {
	scopes := []scope{{}}
	if s.namespace != "" {
		scopes = append(scopes, scope{namespace: s.namespace})
	}
	if s.name != "" {
		scopes = append(scopes, scope{namespace: s.namespace, name: s.name})
	}
	return scopes
}

func (s scope) listOptions() metav1.ListOptions {
	if s.name == "" {
		return metav1.ListOptions{}
	}
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, s.name).String()}
}

// metadataOf returns a client for the metadata of the kind's objects within the scope.
func (c *Client) metadataOf(ctx context.Context, gvk schema.GroupVersionKind, within scope) (objects metadata.ResourceInterface, namespaced bool, err error) {
	mapping, err := c.mapping(ctx, gvk)
	if err != nil {
		return nil, false, err
	}
	api, err := metadata.NewForConfigAndClient(c.cluster.GetConfig(), c.cluster.GetHTTPClient())
	if err != nil {
		return nil, false, err
	}
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		return api.Resource(mapping.Resource), false, nil
	}
	return api.Resource(mapping.Resource).Namespace(within.namespace), true, nil
}

// sampleSize is how many objects tryAccess lists.
const sampleSize = 20

// tryAccess makes the two requests of an informer, and returns the start of the list.
func tryAccess(ctx context.Context, objects metadata.ResourceInterface, gvk schema.GroupVersionKind, within scope) (*metav1.PartialObjectMetadataList, error) {
	listing, watching := within.listOptions(), within.listOptions()
	listing.Limit = sampleSize
	list, err := objects.List(ctx, listing)
	if err != nil {
		return nil, err
	}
	watching.ResourceVersion = list.ResourceVersion
	stream, err := objects.Watch(ctx, watching)
	if apierrors.IsMethodNotSupported(err) {
		return nil, &SetupError{fmt.Errorf("%s cannot be watched: use Reschedule or Poll: %w", gvk.GroupKind(), err)}
	} else if err != nil {
		return nil, err
	}
	stream.Stop()
	return list, nil
}

// access is how much of a kind the operator may list and watch.
type access struct {
	namespaced bool
	// partial is the refusal of the whole kind, if only a narrower scope was allowed.
	partial error
	// sample names a few objects that existed at the time.
	sample []client.ObjectKey
}

// findAccess tries the whole kind, and then ever narrower scopes.
func (c *Client) findAccess(ctx context.Context, gvk schema.GroupVersionKind, within scope) (access, error) {
	within.namespace = cmp.Or(within.namespace, within.likelyNamespace)
	var found access
	var refusal error
	for _, tried := range within.widestFirst() {
		objects, namespaced, err := c.metadataOf(ctx, gvk, tried)
		if err != nil {
			return found, err
		}
		found.namespaced = namespaced
		list, err := tryAccess(ctx, objects, gvk, tried)
		if err == nil {
			for i := range list.Items {
				found.sample = append(found.sample, client.ObjectKeyFromObject(&list.Items[i]))
			}
		}
		if !apierrors.IsForbidden(err) {
			return found, err
		}
		if found.partial == nil {
			found.partial = err
		}
		if tried.name == "" { // The refusal of one name would suggest too small a grant.
			refusal = err
		}
	}
	return found, refusal
}
