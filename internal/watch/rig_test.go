package watch

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/kube"
)

var (
	configMapKind = corev1.SchemeGroupVersion.WithKind("ConfigMap")
	isReady       = condition.Field("{.data.ready}", "yes")
)

// store holds ConfigMaps of one namespace, as the API server or the cache does.
type store struct {
	mu      sync.Mutex
	objects map[string]*corev1.ConfigMap
	version int
	reads   int
	refusal error
	// versionReads counts the lists that only ask for the current version.
	versionReads atomic.Int64
}

func (s *store) Get(_ context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reads++; s.refusal != nil {
		return s.refusal
	}
	if s.objects[key.Name] == nil {
		return apierrors.NewNotFound(corev1.Resource("configmaps"), key.Name)
	}
	s.objects[key.Name].DeepCopyInto(obj.(*corev1.ConfigMap))
	return nil
}

func (s *store) List(_ context.Context, into client.ObjectList, opts ...client.ListOption) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if metadata, isForVersion := into.(*metav1.PartialObjectMetadataList); isForVersion {
		s.versionReads.Add(1)
		metadata.ResourceVersion = strconv.Itoa(s.version)
		return s.refusal
	}
	s.reads++
	list, options := into.(*corev1.ConfigMapList), (&client.ListOptions{}).ApplyOptions(opts)
	selector, byData := options.LabelSelector, options.FieldSelector
	list.ResourceVersion = strconv.Itoa(s.version)
	for _, obj := range s.objects {
		if (selector == nil || selector.Matches(labels.Set(obj.Labels))) && (byData == nil || byData.Matches(fields.Set(obj.Data))) {
			list.Items = append(list.Items, *obj.DeepCopy())
		}
	}
	return s.refusal
}

// rig is a cluster whose informer and metadata watches get their events when a test says so.
type rig struct {
	cluster.Cluster
	t              *testing.T
	server, cached store
	watches        *Watches
	// admit is the cache's selector and Transform. It returns nil for an object that is left out.
	admit func(*corev1.ConfigMap) *corev1.ConfigMap
	// loadedAt is when the informer syncs.
	loadedAt time.Time
	// checksContext has the manager's client refuse an ended context, as a wrapper with a rate limit does.
	checksContext  bool
	refusesWatches atomic.Bool

	mu      sync.Mutex
	handler toolscache.ResourceEventHandler
	streams map[*io.PipeWriter]bool // true for one that has asked for events
	woken   map[string]int
}

func inRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, streams: map[*io.PipeWriter]bool{}, woken: map[string]int{}, admit: func(obj *corev1.ConfigMap) *corev1.ConfigMap { return obj }}
		r.server.objects, r.cached.objects, r.server.version = map[string]*corev1.ConfigMap{}, map[string]*corev1.ConfigMap{}, 10
		var err error
		r.watches, err = NewWatches(kube.New(r), NewIndex(func(owner client.ObjectKey, after time.Duration) {
			r.mu.Lock()
			defer r.mu.Unlock()
			if after == 0 {
				r.woken[owner.Name]++
			}
		}), nil)
		require.NoError(t, err)
		r.watches.Start(t.Context())
		test(t, r)
	})
}

type rigClient struct {
	client.Client
	rig *rig
}

func (rigClient) Scheme() *runtime.Scheme { return scheme.Scheme }

func (rigClient) IsObjectNamespaced(runtime.Object) (bool, error) { return true, nil }

func (c rigClient) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	if c.rig.checksContext && ctx.Err() != nil {
		return ctx.Err()
	}
	return c.rig.cached.List(ctx, list, opts...)
}

type rigCache struct {
	*store
	cache.Informers
	rig *rig
}

func (c rigCache) GetInformer(context.Context, client.Object, ...cache.InformerGetOption) (cache.Informer, error) {
	return rigInformer{rig: c.rig}, nil
}

type rigInformer struct {
	cache.Informer
	rig *rig
}

func (i rigInformer) HasSynced() bool                                                    { return !time.Now().Before(i.rig.loadedAt) }
func (rigInformer) IsStopped() bool                                                      { return false }
func (rigInformer) RemoveEventHandler(toolscache.ResourceEventHandlerRegistration) error { return nil }

func (i rigInformer) AddEventHandler(h toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	i.rig.handler = h
	return nil, nil
}

func (r *rig) GetAPIReader() client.Reader { return &r.server }
func (r *rig) GetClient() client.Client    { return rigClient{rig: r} }
func (r *rig) GetCache() cache.Cache       { return rigCache{store: &r.cached, rig: r} }
func (r *rig) GetConfig() *rest.Config     { return &rest.Config{Host: "http://rig.invalid"} }
func (r *rig) GetHTTPClient() *http.Client { return &http.Client{Transport: r} }

func (r *rig) GetRESTMapper() meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(configMapKind, meta.RESTScopeNamespace)
	return mapper
}

// RoundTrip serves watches of metadata.
func (r *rig) RoundTrip(request *http.Request) (*http.Response, error) {
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}}
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	if r.server.refusal != nil || r.refusesWatches.Load() {
		response.StatusCode, response.Body = http.StatusForbidden, http.NoBody
		return response, nil
	}
	body, stream := io.Pipe()
	context.AfterFunc(request.Context(), func() { r.end(stream) })
	r.mu.Lock()
	defer r.mu.Unlock()
	response.Body, r.streams[stream] = body, !request.URL.Query().Has("fieldSelector")
	return response, nil
}

func (r *rig) end(stream *io.PipeWriter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.streams, stream)
	_ = stream.Close()
}

func (r *rig) openStreams() map[*io.PipeWriter]bool {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.streams)
}

func (r *rig) cutStreams() {
	for stream := range r.openStreams() {
		r.end(stream)
	}
}

// refuse has the API server answer each request with err, or as usual again if that is nil.
func (r *rig) refuse(err error) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	r.server.refusal = err
}

func (r *rig) isWatchingDirectly() bool {
	return slices.Contains(slices.Collect(maps.Values(r.openStreams())), true)
}

// write is a change that the API server has stored, and has told nobody of yet.
type write struct {
	rig    *rig
	what   apiwatch.EventType
	object *corev1.ConfigMap
}

// store sets an object's data and labels, which are given as "a=b,c=d".
func (r *rig) store(name, data, set string) write {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	r.server.version++
	obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name), ResourceVersion: strconv.Itoa(r.server.version)}}
	obj.Data, _ = labels.ConvertSelectorToLabelsMap(data)
	obj.Labels, _ = labels.ConvertSelectorToLabelsMap(set)
	w := write{r, apiwatch.Modified, obj}
	if r.server.objects[name] == nil {
		w.what = apiwatch.Added
	}
	r.server.objects[name] = obj
	return w
}

func (r *rig) remove(name string) write {
	w := r.store(name, "", labels.Set(r.server.objects[name].Labels).String())
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	delete(r.server.objects, name)
	w.what = apiwatch.Deleted
	return w
}

func (w write) toInformer() write {
	r, name := w.rig, w.object.Name
	r.cached.mu.Lock()
	old, current := r.cached.objects[name], r.admit(w.object.DeepCopy())
	if w.what == apiwatch.Deleted {
		current = nil
	}
	if delete(r.cached.objects, name); current != nil {
		r.cached.objects[name] = current
	}
	r.cached.mu.Unlock()
	switch {
	case r.handler == nil:
	case old != nil && current != nil:
		r.handler.OnUpdate(old, current)
	case old != nil:
		r.handler.OnDelete(old)
	case current != nil:
		r.handler.OnAdd(current, false)
	}
	synctest.Wait()
	return w
}

func (w write) toStreams() write {
	obj := metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadata"}, ObjectMeta: w.object.ObjectMeta}
	for stream, wantsEvents := range w.rig.openStreams() {
		if wantsEvents {
			require.NoError(w.rig.t, json.NewEncoder(stream).Encode(metav1.WatchEvent{Type: string(w.what), Object: runtime.RawExtension{Object: &obj}}))
		}
	}
	synctest.Wait()
	return w
}

func (w write) toAll() write { return w.toStreams().toInformer() }

// owner reads through the rig.
type owner struct {
	Reader
	rig *rig
}

func (r *rig) owner(name string) owner {
	return owner{Reader{Client: r.watches.managerClient, Watches: r.watches, Subscriber: &Subscriber{Key: client.ObjectKey{Name: name}}}, r}
}

func (o owner) read(name string, q Query) (ObjectResult, error) {
	if q.Condition == nil {
		q.Condition = isReady
	}
	return o.Object(o.rig.t.Context(), client.ObjectKey{Namespace: "ns", Name: name}, &corev1.ConfigMap{}, q)
}

func (o owner) isMet(name string, q Query) bool {
	result, err := o.read(name, q)
	require.NoError(o.rig.t, err)
	return result.Verdict.State == condition.Met
}

// tally reads the objects that are labelled app=shop, all of which must be ready.
func (o owner) tally(q Query) Tally {
	q.Condition = isReady
	t, err := o.Selection(o.rig.t.Context(), &corev1.ConfigMapList{}, Selection{
		Options: client.ListOptions{Namespace: "ns", LabelSelector: labels.SelectorFromSet(labels.Set{"app": "shop"})},
		Sum: func(c Counts) condition.State {
			if c.Met == c.Total {
				return condition.Met
			}
			return condition.Pending
		},
	}, q)
	require.NoError(o.rig.t, err)
	return t
}

// wasWoken lets a second pass, and reports whether the owner was woken since the last call.
func (o owner) wasWoken() bool {
	time.Sleep(time.Second)
	synctest.Wait()
	o.rig.mu.Lock()
	defer o.rig.mu.Unlock()
	defer delete(o.rig.woken, o.Subscriber.Key.Name)
	return o.rig.woken[o.Subscriber.Key.Name] > 0
}

// requests counts the gets and lists of content since the last call.
func (r *rig) requests() int {
	synctest.Wait()
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	defer func() { r.server.reads = 0 }()
	return r.server.reads
}

func (r *rig) cacheOnlyLabelled() {
	r.admit = func(obj *corev1.ConfigMap) *corev1.ConfigMap {
		if obj.Labels["cached"] == "" {
			return nil
		}
		return obj
	}
}
