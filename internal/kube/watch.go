package kube

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const watchVerbs = "get, list and watch"

// ListToWatch is [Client.List] for a watch that is to follow. A refusal names all the verbs that this needs.
func (c *Client) ListToWatch(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return c.list(ctx, list, watchVerbs, opts)
}

// Watch returns the events of the list's kind, until ctx ends. It has no timeout of its own, since a proxy
// may hold back the reply's headers until the first event.
func (c *Client) Watch(
	ctx context.Context, list client.ObjectList, opts ...client.ListOption,
) (watch.Interface, error) {
	gvk, err := c.GVK(list)
	if err != nil {
		return nil, err
	}
	api, err := client.NewWithWatch(c.cluster.GetConfig(),
		client.Options{HTTPClient: c.cluster.GetHTTPClient(), Scheme: c.Scheme(), Mapper: c.cluster.GetRESTMapper()})
	if err != nil {
		return nil, err
	}
	events, err := api.Watch(ctx, list, opts...)
	if apierrors.IsMethodNotSupported(err) {
		return nil, Misconfigured("%s cannot be watched: use the mode Reschedule or Poll: %w", gvk.GroupKind(), err)
	}
	return events, c.explain(ctx, err, gvk, watchVerbs)
}
