package kube

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
)

const watchVerbs = "get, list and watch"

// CurrentVersion returns a resourceVersion from which [Client.WatchMetadata] shows what
// happens from now on. An empty namespace means all, and so does an empty field selector.
func (c *Client) CurrentVersion(ctx context.Context, gvk schema.GroupVersionKind, namespace, fieldSelector string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	objects, err := c.metadataOf(ctx, gvk, namespace)
	if err != nil {
		return "", err
	}
	list, err := objects.List(ctx, metav1.ListOptions{FieldSelector: fieldSelector, Limit: 1})
	if err != nil {
		return "", c.explain(ctx, err, gvk, watchVerbs)
	}
	return list.ResourceVersion, nil
}

// WatchMetadata streams *metav1.PartialObjectMetadata. The timeout is for its start alone.
// Cancel ctx when the stream has ended.
func (c *Client) WatchMetadata(ctx context.Context, gvk schema.GroupVersionKind, namespace string, options metav1.ListOptions) (watch.Interface, error) {
	starting, started := context.WithTimeout(ctx, RequestTimeout)
	defer started()
	objects, err := c.metadataOf(starting, gvk, namespace)
	if err != nil {
		return nil, err
	}
	running, cancel := context.WithCancel(ctx)
	defer context.AfterFunc(starting, cancel)()
	stream, err := objects.Watch(running, options)
	if apierrors.IsMethodNotSupported(err) {
		return nil, Misconfigured("%s cannot be watched: use Reschedule or Poll: %w", gvk.GroupKind(), err)
	}
	return stream, c.explain(starting, err, gvk, watchVerbs)
}

func (c *Client) metadataOf(ctx context.Context, gvk schema.GroupVersionKind, namespace string) (metadata.ResourceInterface, error) {
	mapping, err := c.mapping(ctx, gvk)
	if err != nil {
		return nil, err
	}
	api, err := metadata.NewForConfigAndClient(c.cluster.GetConfig(), c.cluster.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	return api.Resource(mapping.Resource).Namespace(namespace), nil
}
