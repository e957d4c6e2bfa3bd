package kube

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
)

// RequestTimeout keeps an API server that does not answer from holding a worker.
const RequestTimeout = 30 * time.Second

// Client asks one cluster's API server, never a cache. Its errors name the fix
// where there is one, and NotFound always means that an object does not exist.
type Client struct {
	cluster cluster.Cluster // nil for a bare client
	reader  client.Reader
	client  client.Client
	kinds   knownKinds
}

// New returns a Client for the cluster.
func New(c cluster.Cluster) *Client {
	return &Client{cluster: c, reader: c.GetAPIReader(), client: c.GetClient()}
}

// NewForClient returns a Client with no discovery or watches, as for the fake client.
func NewForClient(c client.Client) *Client { return &Client{reader: c, client: c} }

// NewForReader is [NewForClient] with a reader of its own, for a client that may have a cache.
func NewForReader(reader client.Reader, c client.Client) *Client {
	return &Client{reader: reader, client: c}
}

// Cluster returns the cluster that the Client was made for. It is nil unless the Client is from [New].
func (c *Client) Cluster() cluster.Cluster { return c.cluster }

// Scheme returns the cluster's scheme.
func (c *Client) Scheme() *runtime.Scheme { return c.client.Scheme() }

// Get implements client.Reader. It leaves obj as it is if the request fails.
func (c *Client) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return c.request(ctx, obj, "get", func(ctx context.Context, gvk schema.GroupVersionKind) error {
		isNamespaced, _ := c.client.IsObjectNamespaced(obj)
		if err := CheckKey(gvk.Kind, isNamespaced, key); err != nil {
			return err
		}
		// Decoding into a used object would keep what the new version has dropped.
		fresh := Blank(obj)
		if err := c.reader.Get(ctx, key, fresh, opts...); err != nil {
			return err
		}
		Assign(obj, WithKind(fresh, gvk)) // A cache sets the kind too, and some conditions go by it.
		return nil
	})
}

// List implements client.Reader. It asks for a large list in pages, each with a timeout of its own. It does not if the
// caller sets a limit or raw options, or if the reader may be a cache, which has no pages.
func (c *Client) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	if options := new(client.ListOptions).ApplyOptions(opts); c.cluster == nil || options.Limit > 0 || options.Raw != nil {
		return c.list(ctx, list, "list", opts)
	}
	listPage := func(ctx context.Context, page metav1.ListOptions) (runtime.Object, error) {
		position := &client.ListOptions{Limit: page.Limit, Continue: page.Continue}
		return list, c.list(ctx, list, "list", append(slices.Clip(opts), position))
	}
	all, hasPages, err := pager.New(listPage).List(ctx, metav1.ListOptions{})
	if err != nil || !hasPages {
		return err
	}
	items, err := meta.ExtractList(all)
	if err != nil {
		return err
	}
	return meta.SetList(list, items)
}

// list is List with the verbs that a refusal tells the author to grant.
func (c *Client) list(ctx context.Context, list client.ObjectList, verbs string, opts []client.ListOption) error {
	return c.request(ctx, list, verbs, func(ctx context.Context, gvk schema.GroupVersionKind) error {
		fresh := Blank(list)
		err := c.reader.List(ctx, fresh, opts...)
		if apierrors.IsBadRequest(err) && strings.Contains(err.Error(), "field label not supported") {
			return Misconfigured("the API server cannot select by this field, and only Await can use an index of the "+
				"manager's cache: select by label: %w", err)
		}
		if err != nil {
			return err
		}
		Assign(list, fresh)
		return meta.EachListItem(list, func(item runtime.Object) error {
			item.GetObjectKind().SetGroupVersionKind(gvk)
			return nil
		})
	})
}

// Apply is server-side apply. obj receives the reply.
func (c *Client) Apply(ctx context.Context, obj *unstructured.Unstructured, opts ...client.ApplyOption) error {
	return c.request(ctx, obj, "create and patch", func(ctx context.Context, _ schema.GroupVersionKind) error {
		return c.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj), append(opts, StartNoInformer{})...)
	})
}

// Create creates obj, which receives the reply.
func (c *Client) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	return c.request(ctx, obj, "create", func(ctx context.Context, _ schema.GroupVersionKind) error {
		return c.client.Create(ctx, obj, append(opts, StartNoInformer{})...)
	})
}

// Update replaces obj, which receives the reply.
func (c *Client) Update(ctx context.Context, obj client.Object, opts ...client.UpdateOption) error {
	return c.request(ctx, obj, "update", func(ctx context.Context, _ schema.GroupVersionKind) error {
		return c.client.Update(ctx, obj, append(opts, StartNoInformer{})...)
	})
}

// Patch patches obj, which receives the reply.
func (c *Client) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return c.request(ctx, obj, "patch", func(ctx context.Context, _ schema.GroupVersionKind) error {
		return c.client.Patch(ctx, obj, patch, append(opts, StartNoInformer{})...)
	})
}

// Delete deletes obj.
func (c *Client) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	return c.request(ctx, obj, "delete", func(ctx context.Context, _ schema.GroupVersionKind) error {
		return c.client.Delete(ctx, obj, append(opts, StartNoInformer{})...)
	})
}

// PatchOwner patches an object that the controller reads through the cache, so
// read-your-writes consistency stays in force. obj receives the reply.
func (c *Client) PatchOwner(
	ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption,
) error {
	return c.request(ctx, obj, "patch", func(ctx context.Context, _ schema.GroupVersionKind) error {
		return c.client.Patch(ctx, obj, patch, opts...)
	})
}

// PatchStatus patches obj's status, and obj receives the reply. The error is the
// API server's own: NotFound may also mean that there is no status subresource.
func (c *Client) PatchStatus(ctx context.Context, obj client.Object, patch client.Patch) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	return c.client.Status().Patch(ctx, obj, patch)
}

// request calls send under the timeout, and explains its error.
func (c *Client) request(
	ctx context.Context, obj runtime.Object, verbs string, send func(context.Context, schema.GroupVersionKind) error,
) error {
	gvk, err := c.GVK(obj)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	if c.cluster != nil {
		// The client would ask the mapper too, but with no timeout.
		if _, err := c.mapping(ctx, gvk); err != nil {
			return err
		}
	}
	return c.explain(ctx, send(ctx, gvk), gvk, verbs)
}

// explain replaces a refusal, or the error for an unknown kind, with one that names the cause or the fix. Any
// other error is returned as it is.
func (c *Client) explain(ctx context.Context, err error, gvk schema.GroupVersionKind, verbs string) error {
	isRead := verbs == "get" || verbs == "list" || verbs == watchVerbs
	switch {
	case IsRBACRefusal(err), isRead && apierrors.IsForbidden(err):
		return forbidden(gvk, verbs, err)
	case meta.IsNoMatchError(err), isMissingResource(err):
		return c.explainMissing(ctx, gvk, err)
	}
	return err
}

// explainMissing says why the mapper, or the API server, does not know a kind. The mapper
// also remembers kinds that are served no more.
func (c *Client) explainMissing(ctx context.Context, gvk schema.GroupVersionKind, cause error) error {
	if c.cluster != nil {
		return cmp.Or(c.CheckServed(ctx, gvk), unavailableError(gvk, cause.Error()))
	}
	_, err := c.client.RESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil && apierrors.IsNotFound(cause) {
		return cause // Only the fake client answers for a kind that its mapper lacks.
	}
	return c.whyMissing(ctx, gvk, discovered{})
}
