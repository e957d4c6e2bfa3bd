package feed

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
)

// Content is what the feeds of a Group ask the API server for.
type Content int

const (
	// NoEvents is for feeds that only show whether the kind can be watched.
	NoEvents Content = iota
	// Metadata is for feeds that report the metadata of each object that changes. Such a feed lists nothing, and
	// its listeners should keep none of it, since an annotation can hold a whole Secret.
	Metadata
	// labelledObjects is for feeds that list, and then watch, the whole objects that have a label.
	labelledObjects
)

// source makes the requests of a Group's feeds.
type source struct {
	client  *kube.Client
	gvk     schema.GroupVersionKind
	content Content
	// blankList and label are for labelledObjects.
	blankList client.ObjectList
	label     string
}

func (s *source) metadataList() client.ObjectList {
	return kube.WithKind(&metav1.PartialObjectMetadataList{}, s.gvk.GroupVersion().WithKind(s.gvk.Kind+"List"))
}

// currentVersion returns the resourceVersion from which a watch shows what happens from now on.
func (s *source) currentVersion(ctx context.Context, scope Scope) (string, error) {
	list := s.metadataList()
	options := &client.ListOptions{Namespace: scope.Namespace, FieldSelector: scope.Fields(), Limit: 1}
	err := s.client.ListToWatch(ctx, list, options)
	return list.GetResourceVersion(), err
}

// page returns one page of the list that a feed starts from, which has only a resourceVersion unless the feed is
// for whole objects. It ignores the resourceVersion in the options, since only the newest state will do.
func (s *source) page(ctx context.Context, scope Scope, page metav1.ListOptions) (client.ObjectList, error) {
	if s.content != labelledObjects {
		version, err := s.currentVersion(ctx, scope)
		return &metav1.PartialObjectMetadataList{ListMeta: metav1.ListMeta{ResourceVersion: version}}, err
	}
	list := kube.Blank(s.blankList)
	options := &client.ListOptions{Namespace: scope.Namespace, Limit: page.Limit, Continue: page.Continue}
	return list, s.client.ListToWatch(ctx, list, options, client.HasLabels{s.label})
}

// watch opens a watch on the scope. For NoEvents it selects a name that should match nothing.
func (s *source) watch(ctx context.Context, scope Scope, from metav1.ListOptions) (watch.Interface, error) {
	if s.content == NoEvents {
		scope.Name = cmp.Or(scope.Name, "-") // Objects of nearly all kinds cannot have this name.
	}
	options := &client.ListOptions{Namespace: scope.Namespace, FieldSelector: scope.Fields(), Raw: &from}
	if s.content != labelledObjects {
		return s.client.Watch(ctx, s.metadataList(), options)
	}
	return s.client.Watch(ctx, s.blankList, options, client.HasLabels{s.label})
}
